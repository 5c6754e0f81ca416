"""How a model knows the pictures that it learnt from: by their bytes, and by their look."""

import zlib
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from paddlecls.data.scan import Scan
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.thumbnails import brightness, colour
from paddlecls.parallel import cores, spans

_CELLS = 6**2
_SKETCH_WIDTH = _CELLS + 2 * 2**2
_STEPS = 64  # to a grey level
_LOOK_ALIKE = 3.0  # the root mean square difference of two sketches, in grey levels
_CLEARLY_NEARER, _NEARER = 4.0, 1.3
_MANY_COPIES = 0.1


class Role(IntEnum):
    """What a picture did for a model."""

    NONE = 0
    TUNED = 1  # it chose the epoch, or set the temperature or a threshold
    TRAINED = 2


def sketches(scan: Scan, rows: np.ndarray) -> np.ndarray:
    """Return 6×6 cells of brightness and 2×2 of colour: too little to show what a picture is of."""
    found = np.empty((len(rows), _SKETCH_WIDTH), np.uint16)
    for span in spans(len(rows), 4096):
        thumbnails = scan.thumbnails(rows[span])
        found[span] = (
            np.hstack([brightness(thumbnails, 6), colour(thumbnails, 2)]) * _STEPS
        ).round()
    return found


class Fingerprints(NamedTuple):
    """The digests of all of a model's pictures, and sketches of those that are not copies."""

    digests: np.ndarray
    digest_roles: np.ndarray
    sketches: np.ndarray = np.zeros((0, _SKETCH_WIDTH), np.uint16)
    sketch_roles: np.ndarray = np.zeros(0, np.uint8)
    sketch_labels: np.ndarray = np.zeros(0, np.uint32)

    @classmethod
    def of(cls, data: ScannedSet, roles: np.ndarray) -> "Fingerprints":
        """Take them from the pictures that have a role."""
        rows = np.argsort(-roles.astype(int), kind="stable")[: np.count_nonzero(roles)]
        originals = rows[np.unique(data.copies[rows], return_index=True)[1]]
        roles = roles.astype(np.uint8)
        by_look = sketches(data.scan, originals), roles[originals], _labels(data)[originals]
        return cls(_digests(data.scan)[rows], roles[rows], *by_look)

    def roles(self, data: ScannedSet) -> np.ndarray:
        """Return each picture's Role."""
        roles = np.zeros(len(data.scan), np.uint8)
        if len(self.sketches):
            rows, originals = self._copies(data)
            roles[rows] = self.sketch_roles[originals]
        digests = _digests(data.scan)
        for role in (Role.TUNED, Role.TRAINED):
            roles[np.isin(digests, self.digests[self.digest_roles == role])] = role
        return roles

    def has_bytes_of(self, scan: Scan) -> np.ndarray:
        """Tell which pictures are the model's very files."""
        return np.isin(_digests(scan), self.digests)

    def look_alikes(self, scan: Scan, rows: np.ndarray) -> np.ndarray:
        """Tell which of `rows` show nearly the same scene as a training picture."""
        trained = self.sketches[self.sketch_roles == Role.TRAINED]
        if not len(trained):
            return np.zeros(len(rows), bool)
        return np.isfinite(_nearest(trained, sketches(scan, rows), 1, _LOOK_ALIKE)[0][:, 0])

    def _copies(self, data: ScannedSet) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows that are copies, and of which sketches.

        A steady camera's frames all look alike, so a copy must be clearly nearer to one than to any
        other. The same part with a new flaw is no copy: it differs in one place, or in its label.
        """
        new = sketches(data.scan, np.arange(len(data.scan)))
        rows = np.flatnonzero(np.isfinite(_nearest(self.sketches, new, 1, _LOOK_ALIKE)[0]))
        distances, nearest = _nearest(
            self.sketches, new[rows], 2, 2 * _CLEARLY_NEARER * _LOOK_ALIKE
        )
        originals, lead = nearest[:, 0], distances[:, 1] / np.maximum(distances[:, 0], 1e-6)
        change = np.abs(_centred(new[rows]) - _centred(self.sketches[originals]))
        may_be = change.max(1) <= 0.75 + 6 * change.mean(1)
        may_be &= self.sketch_labels[originals] == _labels(data)[rows]
        # Where a good share are plainly copies, the doubtful ones were made in the same way.
        has_many = np.sum(may_be & (lead >= _CLEARLY_NEARER)) >= _MANY_COPIES * len(new)
        has_many &= np.sum(may_be & (lead >= _NEARER)) >= 0.75 * len(rows)
        is_copy = may_be & (lead >= (_NEARER if has_many else _CLEARLY_NEARER))
        return rows[is_copy], originals[is_copy]


def _centred(found: np.ndarray) -> np.ndarray:
    """Saving as JPEG shifts a whole picture's brightness a little, so that counts for less."""
    levels = found.astype(np.float32) / _STEPS
    levels[:, :_CELLS] -= 0.8 * levels[:, :_CELLS].mean(1, keepdims=True)
    levels[:, _CELLS:] *= 0.5  # and it keeps colour less well
    return levels


def _nearest(
    known: np.ndarray, new: np.ndarray, count: int, within: float
) -> tuple[np.ndarray, np.ndarray]:
    from scipy.spatial import KDTree

    unit = _SKETCH_WIDTH**0.5
    distances, nearest = KDTree(_centred(known)).query(
        _centred(new),
        range(1, count + 1),
        eps=0.5,
        distance_upper_bound=within * unit,
        workers=cores(),
    )
    return distances / unit, nearest


def _labels(data: ScannedSet) -> np.ndarray:
    """Number each picture's labels by their names, which another set's order does not change."""
    codes = np.array([zlib.crc32(name.encode()) for name in data.images.classes], np.uint32)
    truth = data.images.truth
    if truth.ndim == 1:
        return codes[truth]
    return np.array([codes[row > 0].sum(dtype=np.uint32) for row in truth], np.uint32)


def _digests(scan: Scan) -> np.ndarray:
    return np.ascontiguousarray(scan.facts["digest"]).view("<u8")[::2]
