"""From a decoded picture to a network's input, the same way everywhere."""

from dataclasses import dataclass, field

import numpy as np
from PIL import Image

from paddlecls.data.decoding import Picture, decoding
from paddlecls.registry import IMAGENET_MEAN, IMAGENET_STD

_SCALINGS = {
    "imagenet": (IMAGENET_MEAN, IMAGENET_STD),
    "unit": ((0.0,) * 3, (1.0,) * 3),
    "raw": ((0.0,) * 3, (1 / 255,) * 3),
}


@dataclass(frozen=True)
class Preprocess:
    """Resize the whole frame to `size` (height, width), then (pixel / 255 - mean) / std."""

    size: tuple[int, int] = (64, 64)
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD
    levels: dict[str, tuple[float, float]] = field(default_factory=dict)  # see levels.py

    @classmethod
    def scaled(cls, size: tuple[int, int], scaling: str) -> "Preprocess":
        """Build one from a recipe's `data.size` and `data.scaling`."""
        return cls(size, *_SCALINGS[scaling])

    @property
    def shape(self) -> tuple[int, int, int]:
        """The channels, height and width of one input."""
        return (3, *self.size)

    @property
    def decode_side(self) -> int:
        """Never under 224, so that ordinary photos decode exactly as in any other program."""
        return max(224, *self.size)

    def pixels(self, picture: Picture) -> np.ndarray:
        """Decode and resize."""
        with decoding(picture.read(), picture.name, self.decode_side, self.levels) as decoded:
            return self.resize(decoded.image)

    def resize(self, image: Image.Image) -> np.ndarray:
        """Return RGB bytes of shape (height, width, 3)."""
        return np.asarray(image.resize(self.size[::-1], Image.Resampling.BILINEAR))

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """Turn a batch of resized pictures into float32 of shape (N, 3, height, width)."""
        batch = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        mean, std = (np.array(v, np.float32)[:, None, None] for v in (self.mean, self.std))
        batch *= 1 / (255 * std)
        batch -= mean / std
        return batch
