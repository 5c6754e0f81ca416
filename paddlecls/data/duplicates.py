"""Finding copies of one photo, resized or recompressed, without comparing all pairs."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from PIL import Image

from paddlecls.data.decoding import LOSSLESS, UNKNOWN_COMPRESSION, decoding
from paddlecls.data.scan import Scan
from paddlecls.data.thumbnails import SIDE, brightness, colour
from paddlecls.errors import PictureError
from paddlecls.parallel import ordered_map, spans

_SKETCH_SIDE = 12
_LEAF = 512
_TREES = 4
_NEIGHBOURS = 6
_CANDIDATE_LEVELS = 3.0  # the root mean square difference of two sketches, out of 255
_MOST_COMPARED_PIXELS = 4_000_000


def find_copies(scan: Scan) -> np.ndarray:
    """Return a number for each picture, which it shares with its copies.

    Thumbnails only propose a copy. Each is confirmed at full size against the original itself, so
    that frames which differ a little from one to the next never form a chain.
    """
    _, distinct, exact = np.unique(scan.facts["digest"], return_index=True, return_inverse=True)
    areas = scan.facts["width"][distinct].astype(int) * scan.facts["height"][distinct]
    largest_first = np.lexsort((distinct, -areas))
    rows = distinct[largest_first]
    original = np.arange(len(rows))

    def confirmed(pairs: np.ndarray) -> np.ndarray:
        return np.fromiter(ordered_map(partial(_is_copy, scan), rows[pairs]), bool, len(pairs))

    pairs = _likeliest_originals(scan, rows)
    pairs = pairs[confirmed(pairs)]
    for first, second in pairs.tolist():
        original[second] = original[first]
    indirect = pairs[original[pairs[:, 0]] != pairs[:, 0], 1]
    apart = indirect[~confirmed(np.stack([original[indirect], indirect], 1))]
    original[apart] = apart
    return original[np.argsort(largest_first)][exact]


def _likeliest_originals(scan: Scan, rows: np.ndarray) -> np.ndarray:
    """Return pairs of positions in `rows`: for each possible copy, the closest earlier picture."""
    sides = np.minimum(scan.facts["width"], scan.facts["height"])[rows]
    sketches = np.empty((len(rows), _SKETCH_SIDE**2), np.float16)
    for span in spans(len(rows), 4096):
        sketches[span] = brightness(scan.thumbnails(rows[span]), _SKETCH_SIDE) - 128
    pairs = _candidates(sketches)
    pairs = pairs[~(np.abs(np.diff(scan.facts["taken"][rows[pairs]]))[:, 0] > 0)]  # two shots
    distances = np.empty(len(pairs))
    for span in spans(len(pairs), 2048):
        first, second = (scan.thumbnails(rows[each]) for each in pairs[span].T)
        alike = _look_alike(first, second, sides[pairs[span]].min(1))
        distances[span] = np.where(alike, np.abs(first.astype(np.int16) - second).mean(1), np.inf)
    closest_first = pairs[np.argsort(distances, kind="stable")[: np.isfinite(distances).sum()]]
    return closest_first[np.unique(closest_first[:, 1], return_index=True)[1]]


def _is_copy(scan: Scan, pair: np.ndarray) -> bool:
    """Compare two pictures at the size of the second, which is the smaller."""
    from scipy import ndimage

    facts = scan.facts[pair]
    width, height = int(facts["width"][1]), int(facts["height"][1])
    shrink = min(1, (_MOST_COMPARED_PIXELS / (width * height)) ** 0.5)
    size = max(1, round(width * shrink)), max(1, round(height * shrink))

    def grey(row: int) -> np.ndarray:
        picture = scan.pictures[row]
        with decoding(picture.read(), picture.name, min(size) // 2 + 1, scan.levels) as decoded:
            image = decoded.image.convert("L").resize(size, Image.Resampling.BICUBIC, decoded.frame)
        return np.asarray(image, np.float32)

    try:
        first, second = map(grey, pair)
    except PictureError:  # it has gone since the scan
        return False
    difference = first - second
    saved_alike = all(facts[key][0] == facts[key][1] for key in ("width", "height", "compression"))
    # Saving a picture again in the same way changes next to nothing: more is the sensor's noise.
    resaving = {LOSSLESS: 0, UNKNOWN_COMPRESSION: np.inf}.get(int(facts["compression"][0]), 0.15)
    if saved_alike and np.abs(difference).mean() > resaving:
        return False
    # Compression and resampling err most at edges, but only at those that both pictures have.
    edges = np.minimum(*(ndimage.morphological_gradient(each, 7) for each in (first, second)))
    change = np.abs(ndimage.uniform_filter(difference - difference.mean(), 3))
    return bool((change <= 4 + 6 * change.mean() + 0.25 * edges).all())


def _candidates(sketches: np.ndarray) -> np.ndarray:
    """Pair each picture with its nearest few within the leaves of a few random trees."""
    rng = np.random.default_rng(0)
    pairs = [np.empty((0, 2), int)]
    for _ in range(_TREES if len(sketches) > _LEAF else 1):
        for leaf in leaves(sketches, np.arange(len(sketches)), _LEAF, rng):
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


def leaves(
    sketches: np.ndarray, members: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield sets of near pictures: halve along differences between members, down to `size`."""
    if len(members) <= size:
        yield members
        return
    some = sketches[rng.choice(members, 16, replace=False)].astype(np.float32)
    direction = some[:8].sum(0) - some[8:].sum(0)
    heights = [
        sketches[members[s]].astype(np.float32) @ direction for s in spans(len(members), 8192)
    ]
    for half in np.array_split(members[np.argsort(np.concatenate(heights))], 2):
        yield from leaves(sketches, half, size, rng)


def _look_alike(first: np.ndarray, second: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Tell the faint, even noise of recompression from a small object that really changed.

    The limits are in levels out of 255. benchmarks/check.py measures what they catch.
    """
    alike = np.zeros(len(first), bool)
    grids = np.select([sides >= 4 * SIDE, sides >= SIDE], [SIDE, SIDE // 2], SIDE // 4)
    for grid in np.unique(grids):
        chosen = grids == grid
        a, b = (brightness(each[chosen], grid) for each in (first, second))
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
    tint = np.abs(colour(first) - colour(second))
    return alike & (tint.max(1) <= 4 + 4 * tint.mean(1)) & (tint.mean(1) <= 3)
