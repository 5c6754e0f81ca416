"""The tiny form of a picture by which pictures are compared."""

import numpy as np
from PIL import Image

from paddlecls.data.decoding import Decoded

SIDE = 48
_COLOUR_SIDE = 12
THUMBNAIL_BYTES = SIDE**2 + 2 * _COLOUR_SIDE**2


def thumbnail(decoded: Decoded) -> bytes:
    """Return fine brightness and coarse colour."""
    small = decoded.image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, decoded.frame)
    colour = small.reduce(SIDE // _COLOUR_SIDE).convert("YCbCr")
    return small.convert("L").tobytes() + b"".join(colour.getchannel(c).tobytes() for c in (1, 2))


def brightness(thumbnails: np.ndarray, side: int) -> np.ndarray:
    """Return each thumbnail's brightness, averaged down to `side`, as one row."""
    return _averaged(thumbnails[:, : SIDE**2].reshape(-1, 1, SIDE, SIDE), side)


def colour(thumbnails: np.ndarray, side: int = _COLOUR_SIDE) -> np.ndarray:
    """The same for its two colour planes."""
    return _averaged(thumbnails[:, SIDE**2 :].reshape(-1, 2, _COLOUR_SIDE, _COLOUR_SIDE), side)


def _averaged(planes: np.ndarray, side: int) -> np.ndarray:
    factor = planes.shape[-1] // side
    means = np.repeat(np.eye(side, dtype=np.float32), factor, axis=1) / factor
    return (means @ planes.astype(np.float32) @ means.T).reshape(-1, planes.shape[1] * side**2)
