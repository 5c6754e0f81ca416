"""Finding copies of one photo, resized or recompressed, without comparing all pairs."""

from collections.abc import Iterator

import numpy as np
from PIL import Image

from paddlecls.data.decoding import Decoded
from paddlecls.data.stores import RowStore
from paddlecls.parallel import spans

_SIDE = 48
_COLOUR_SIDE = 12
THUMBNAIL_BYTES = _SIDE**2 + 2 * _COLOUR_SIDE**2
_SKETCH_SIDE = 12
_LEAF = 512
_TREES = 4
_NEIGHBOURS = 6
_CANDIDATE_LEVELS = 3.0  # the root mean square difference of two sketches, out of 255


def thumbnail(decoded: Decoded) -> bytes:
    """Return what two pictures are compared by: fine brightness and coarse colour."""
    small = decoded.image.resize((_SIDE, _SIDE), Image.Resampling.BILINEAR, decoded.frame)
    colour = small.reduce(_SIDE // _COLOUR_SIDE).convert("YCbCr")
    return small.convert("L").tobytes() + b"".join(colour.getchannel(c).tobytes() for c in (1, 2))


def find_copies(facts: np.ndarray, thumbnails: RowStore) -> np.ndarray:
    """Return a number for each picture, which it shares with its copies."""
    _, distinct, exact = np.unique(facts["digest"], return_index=True, return_inverse=True)
    rows = facts["row"][distinct]
    sides = np.minimum(facts["width"], facts["height"])[distinct]
    sketches = np.empty((len(rows), _SKETCH_SIDE**2), np.float16)
    for span in spans(len(rows), 4096):
        sketches[span] = (
            _shrunk(thumbnails[rows[span]], _SKETCH_SIDE).reshape(-1, _SKETCH_SIDE**2) - 128
        )
    pairs = _candidates(sketches)
    alike = np.zeros(len(pairs), bool)
    for span in spans(len(pairs), 2048):
        a, b = pairs[span].T
        alike[span] = _look_alike(
            thumbnails[rows[a]], thumbnails[rows[b]], np.minimum(sides[a], sides[b])
        )
    return connected(len(rows), pairs[alike])[exact]


def connected(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number the sets that `pairs` link together, in order of their first members."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(pairs), bool), (pairs[:, 0], pairs[:, 1])), shape=(count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def _candidates(sketches: np.ndarray) -> np.ndarray:
    """Pair each picture with its nearest few within the leaves of a few random trees."""
    rng = np.random.default_rng(0)
    pairs = [np.empty((0, 2), int)]
    for _ in range(_TREES if len(sketches) > _LEAF else 1):
        for leaf in _leaves(sketches, np.arange(len(sketches)), rng):
            points = sketches[leaf].astype(np.float32)
            points -= points[:1]  # near pictures keep their precision
            lengths = (points**2).sum(1)
            distances = lengths[:, None] + lengths - 2 * points @ points.T
            np.fill_diagonal(distances, np.inf)
            is_near = distances < _CANDIDATE_LEVELS**2 * points.shape[1]
            crowded = np.flatnonzero(is_near.sum(1) > _NEIGHBOURS)
            if len(crowded):
                farther = np.argpartition(distances[crowded], _NEIGHBOURS)[:, _NEIGHBOURS:]
                is_near[crowded[:, None], farther] = False
            pairs.append(np.sort(leaf[np.argwhere(is_near)]))
    return np.unique(np.concatenate(pairs), axis=0)


def _leaves(
    sketches: np.ndarray, members: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halve along differences between members, which follow whatever varies among them."""
    if len(members) <= _LEAF:
        yield members
        return
    some = sketches[rng.choice(members, 16, replace=False)].astype(np.float32)
    direction = some[:8].sum(0) - some[8:].sum(0)
    heights = [
        sketches[members[s]].astype(np.float32) @ direction for s in spans(len(members), 8192)
    ]
    for half in np.array_split(members[np.argsort(np.concatenate(heights))], 2):
        yield from _leaves(sketches, half, rng)


def _shrunk(thumbnails: np.ndarray, side: int) -> np.ndarray:
    brightness = thumbnails[:, : _SIDE**2].reshape(-1, _SIDE, _SIDE).astype(np.float32)
    averages = np.repeat(np.eye(side, dtype=np.float32), _SIDE // side, axis=1) * (side / _SIDE)
    return np.asarray(averages @ brightness @ averages.T)


def _look_alike(first: np.ndarray, second: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Tell the faint, even noise of recompression from a small object that really changed.

    The limits are in levels out of 255. benchmarks/check.py measures what they catch.
    """
    alike = np.zeros(len(first), bool)
    grids = np.select([sides >= 4 * _SIDE, sides >= _SIDE], [_SIDE, _SIDE // 2], _SIDE // 4)
    for grid in np.unique(grids):
        chosen = grids == grid
        a, b = (_shrunk(each[chosen], grid).reshape(-1, grid**2) for each in (first, second))
        difference = a - b
        spread = difference.std(1)
        sizes = np.abs(difference - difference.mean(1, keepdims=True))
        usual = np.partition(sizes, int(0.9 * grid**2))[:, int(0.9 * grid**2)]
        # JPEG's noise averages out over the pixels in one cell.
        noise = np.clip(16 / (sides[chosen] / grid), 0.7, 4.0)
        contrast = np.minimum(a.std(1), b.std(1))
        alike[chosen] = (
            (spread <= np.minimum(noise, 0.45 * contrast))
            & (np.abs(difference.mean(1)) <= 1.5)
            & (sizes.max(1) <= 2.5 + 4 * usual)
        )
    colour = np.abs(first[:, _SIDE**2 :].astype(np.int16) - second[:, _SIDE**2 :])
    return alike & (colour.max(1) <= 4 + 4 * colour.mean(1)) & (colour.mean(1) <= 3)
