"""Which values of a 16-bit or float picture become black and white.

No file says whether its 16 bits hold 12-bit data or temperatures. So the range is measured once,
on the training pictures, and saved with the model.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from paddlecls.console import warn

Levels = Mapping[str, tuple[float, float]]  # black and white, for "integer" and "float" pictures
KINDS = ("integer", "float")
ORDINARY = ((0, 255), (0, 1))

_TOPS_OF_A_SET = {"integer": (255, 1023, 4095, 16383, 65535), "float": (1, 255)}
_TOPS_OF_A_PICTURE = {"integer": (255, 4095, 65535), "float": (1, 255)}
_STRAY_SHARE = 0.001  # of the values at each end: hot pixels, and ringing after a resize
_MOST_MEASURED = 1 << 20
_warn_once = cache(warn)


class Extent(NamedTuple):
    """The range of one picture's values, stray pixels aside."""

    kind: str
    low: float
    high: float


def extent_of(values: np.ndarray) -> Extent:
    """Measure a picture that is not 8-bit."""
    kind = "integer" if values.dtype.kind in "iu" else "float"
    low, high = _ends(values.ravel()[:: values.size // _MOST_MEASURED | 1], _STRAY_SHARE)
    if min(values.shape[:2]) > 1 and values.size <= 16 * _MOST_MEASURED:
        # A patch of pixels is no stray, however small a share it is: it may be the very flaw.
        corners = values[1:, 1:], values[1:, :-1], values[:-1, 1:], values[:-1, :-1]
        low = min(low, _ends(reduce(np.maximum, corners).ravel(), 0)[0])
        high = max(high, _ends(reduce(np.minimum, corners).ravel(), 0)[1])
    return Extent(kind, low, high)


def _ends(values: np.ndarray, stray_share: float) -> tuple[float, float]:
    if values.dtype.kind == "f":  # NaN and the like mean "no data"
        values = values[np.abs(values, dtype=np.float64) < 1e30]
    if not values.size:
        return 0, 0
    stray = min(max(4, int(stray_share * values.size)), (values.size - 1) // 4)
    places = [stray, values.size - 1 - stray]
    low, high = np.partition(values, places)[places].tolist()
    return float(low), float(high)


def settle(extents: Iterable[Extent]) -> dict[str, tuple[float, float]]:
    """Return one range for each kind of picture in a set."""
    levels = {}
    found = list(extents)
    for kind in {extent.kind for extent in found}:
        lows, highs = np.array([extent[1:] for extent in found if extent.kind == kind]).T
        # A few saturated frames must not squeeze all the others into a few greys.
        usual_low = np.quantile(lows, 0.05, method="lower")
        usual_high = np.quantile(highs, 0.95, method="higher")
        reach = usual_high - usual_low
        low, high = lows[lows >= usual_low - reach].min(), highs[highs <= usual_high + reach].max()
        tops = [top for top in _TOPS_OF_A_SET[kind] if high - low >= top / 8]
        levels[kind] = _range_holding(float(low), float(high), tops)
    return levels


def to_bytes(values: np.ndarray, extent: Extent, levels: Levels | None) -> np.ndarray:
    """Scale to 0–255 by `levels`, or else by the narrowest usual range that holds the picture."""
    if levels and extent.kind in levels:
        low, high = levels[extent.kind]
        shown = min(extent.high, high) - max(extent.low, low)
        if (
            shown < min((high - low) / 255, extent.high - extent.low)
            or extent.high > 2 * high - low
        ):
            _warn_once(
                f"Some pictures come out nearly blank: this model takes {extent.kind} values "
                f"from {low:g} (black) to {high:g} (white), and theirs are on another scale."
            )
    else:
        low, high = _range_holding(extent.low, extent.high, _TOPS_OF_A_PICTURE[extent.kind])
        if levels is not None and (low, high) not in ORDINARY:
            _warn_once(
                "This model was not trained on pictures of this bit depth, so the scale of each "
                "is guessed. Convert them to 8 bits, or train on pictures like them."
            )
    with np.errstate(all="ignore"):
        scaled = (values.astype(np.float32) - low) * (255 / (high - low))
    return np.nan_to_num(scaled, posinf=0, neginf=0).round().clip(0, 255).astype(np.uint8)


def _range_holding(low: float, high: float, tops: Iterable[int]) -> tuple[float, float]:
    """Both ends are round numbers, so that no single pixel moves them."""
    for top in tops:
        if low >= -0.05 * top and high <= 1.05 * top:
            return 0.0, float(top)
    step = 2.0 ** math.floor(math.log2(high - low or abs(high) or 1)) / 4
    return math.floor(low / step) * step, (math.floor(high / step) + 1) * step
