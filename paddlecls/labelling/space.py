"""Photos as points that lie close where the photos are alike. It needs no labels."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from paddlecls.arrays import read_arrays, unit_rows, write_arrays
from paddlecls.errors import InputError
from paddlecls.features.scaling import Standardised
from paddlecls.parallel import spans
from paddlecls.training.selection import MOST_LANDMARKS, Store

# For each backbone, its taps' weights. A backbone that is not listed weighs all of its taps alike.
TAP_WEIGHTS = {"dinov2_small": (0, 1, 2), "siglip2_base": (0, 1, 3)}
_WIDTH = 256
_FLATTENING = 0.45  # the power of its variance by which a component is scaled; 0.5 is plain PCA
_NEIGHBOURS, _MOST_NEIGHBOURS = 10, 10_000
_NEIGHBOURS_SAY, _STEPS = 0.6, 8
_MOST_CLUSTERS = 60
_CHUNK = 1024


@dataclass(frozen=True)
class Space:
    """What was worked out from some of the photos. Every field has a row for each of those."""

    rows: np.ndarray  # among all the photos
    points: np.ndarray
    clusters: np.ndarray
    bursts: np.ndarray  # shots of one burst, and identical files, share a number
    taken: np.ndarray  # in seconds; NaN where the file does not say
    meanings: np.ndarray  # unit vectors to compare with texts; of no width without SigLIP 2
    model_scores: np.ndarray  # a starting model's probabilities; of no width without one
    unfamiliar: np.ndarray  # to that model

    def __len__(self) -> int:
        return len(self.rows)

    def save(self, path: Path, keys: Sequence[str], unreadable: dict[int, str]) -> None:
        """Keep it for the next start. `keys` identify all the photos."""
        header = {
            "keys": [keys[row] for row in self.rows],
            "unreadable": {keys[row]: reason for row, reason in unreadable.items()},
        }
        write_arrays(path, vars(self), header)

    @classmethod
    def load(cls, path: Path, keys: Sequence[str]) -> "tuple[Space | None, dict[int, str]]":
        """Return what was kept of the photos that are still the same, and those unreadable."""
        try:
            arrays, header = read_arrays(path)
        except (InputError, OSError):
            return None, {}
        now = {key: row for row, key in enumerate(keys)}
        rows = np.array([now.get(key, -1) for key in header["keys"]])
        unreadable = {now[key]: why for key, why in header["unreadable"].items() if key in now}
        space = cls(**{field.name: arrays[field.name][rows >= 0] for field in fields(cls)})
        return replace(space, rows=rows[rows >= 0]) if len(space) else None, unreadable


def embed(stores: Sequence[Store], weights: Sequence[float], rows: np.ndarray) -> np.ndarray:
    """Return unit points for `rows`: kernel PCA of their features, drawn towards their neighbours.

    The kernel is the default trainer's. The neighbours carry a label along a chain of like photos.
    """
    blocks = [
        (Standardised(store, rows), np.float32(weight / sum(weights)) ** 0.5)
        for store, weight in zip(stores, weights, strict=True)
        if weight
    ]

    def joined(some: np.ndarray) -> np.ndarray:
        return np.hstack([block[some] * gain for block, gain in blocks])

    shuffled = np.random.default_rng(0).permutation(len(rows))
    landmarks = joined(rows[shuffled[:MOST_LANDMARKS]])
    kernel = np.exp(landmarks @ landmarks.T - 1)
    means = kernel.mean(0)

    def centred(values: np.ndarray) -> np.ndarray:
        return np.asarray(values - means - values.mean(1, keepdims=True) + means.mean())

    variances, axes = (each[..., ::-1][..., :_WIDTH] for each in np.linalg.eigh(centred(kernel)))
    axes = axes * (variances > 1e-4) * variances.clip(1e-4) ** (_FLATTENING - 1)
    points = np.concatenate(
        [
            unit_rows(centred(np.exp(joined(rows[span]) @ landmarks.T - 1)) @ axes)
            for span in spans(len(rows), _CHUNK)
        ]
    )
    return _smoothed(points, shuffled[:_MOST_NEIGHBOURS])


def cluster(points: np.ndarray) -> np.ndarray:
    """Return each point's k-means cluster."""
    from sklearn.cluster import KMeans

    distinct = len(np.unique(points[:5000].round(3), axis=0))
    count = min(_MOST_CLUSTERS, distinct, round(0.7 * len(points) ** 0.5))
    found = KMeans(count, n_init=3 if len(points) < 2000 else 1, max_iter=30, random_state=0)
    return np.asarray(found.fit_predict(points))


def _smoothed(points: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array

    if not (count := min(_NEIGHBOURS, len(points) // 10)):
        return points
    nearest, cosines, others = [], [], points[candidates].T
    for span in spans(len(points), _CHUNK):
        found = points[span] @ others
        found[np.arange(span.start, span.stop)[:, None] == candidates] = -1
        best = np.argpartition(found, -count, axis=1)[:, -count:]
        nearest.append(candidates[best])
        cosines.append(np.take_along_axis(found, best, 1))
    ends = np.arange(len(points)).repeat(count), np.concatenate(nearest).ravel()
    links = coo_array((np.concatenate(cosines).ravel().clip(0) ** 2, ends), (len(points),) * 2)
    links = (links + links.T).tocsr()
    scale, smooth = (links.sum(1)[:, None] + 1e-6) ** -0.5, points
    for _ in range(_STEPS):
        smooth = _NEIGHBOURS_SAY * scale * (links @ (scale * smooth))
        smooth += (1 - _NEIGHBOURS_SAY) * points
    return unit_rows(smooth - smooth.mean(0)).astype(np.float32)
