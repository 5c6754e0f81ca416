"""How a model knows the pictures that it learnt from: by their bytes, and by their look."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from paddlecls.data.scan import Scan
from paddlecls.data.thumbnails import brightness, colour
from paddlecls.parallel import cores, spans

_SKETCH_WIDTH = 6**2 + 2 * 2**2
_STEPS = 64  # to a grey level
# Root mean square differences of two sketches, in grey levels.
_COPY = 1.0
_LOOK_ALIKE = 3.0
_CLEARLY_NEARER = 4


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

    @classmethod
    def of(cls, scan: Scan, copies: np.ndarray, roles: np.ndarray) -> "Fingerprints":
        """Take them from the pictures that have a role."""
        rows = np.argsort(-roles.astype(int), kind="stable")[: np.count_nonzero(roles)]
        originals = rows[np.unique(copies[rows], return_index=True)[1]]
        roles = roles.astype(np.uint8)
        return cls(_digests(scan)[rows], roles[rows], sketches(scan, originals), roles[originals])

    def roles(self, scan: Scan) -> np.ndarray:
        """Return each picture's Role.

        A steady camera's frames all look alike, so a picture counts as a copy only of one that it
        is clearly nearer to than to any other.
        """
        roles = np.zeros(len(scan), np.uint8)
        if len(self.sketches):
            distances, nearest = self._nearest(scan, np.arange(len(scan)))
            closest, next_closest = distances.T
            is_copy = (closest <= _COPY) & (_CLEARLY_NEARER * closest <= next_closest)
            roles[is_copy] = self.sketch_roles[nearest[is_copy, 0]]
        for role in (Role.TUNED, Role.TRAINED):
            roles[np.isin(_digests(scan), self.digests[self.digest_roles == role])] = role
        return roles

    def look_alikes(self, scan: Scan, rows: np.ndarray) -> np.ndarray:
        """Tell which of `rows` show nearly the same scene as a training picture."""
        trained = self._replace(sketches=self.sketches[self.sketch_roles == Role.TRAINED])
        if not len(trained.sketches):
            return np.zeros(len(rows), bool)
        return np.asarray(trained._nearest(scan, rows)[0][:, 0] <= _LOOK_ALIKE)

    def _nearest(self, scan: Scan, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        from scipy.spatial import KDTree

        unit = _STEPS * _SKETCH_WIDTH**0.5
        distances, nearest = KDTree(self.sketches).query(
            sketches(scan, rows),
            k=2,
            eps=1,
            distance_upper_bound=2 * _CLEARLY_NEARER * _COPY * unit,
            workers=cores(),
        )
        return distances / unit, nearest


def _digests(scan: Scan) -> np.ndarray:
    return np.ascontiguousarray(scan.facts["digest"]).view("<u8")[::2]
