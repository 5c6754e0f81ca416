"""Random changes to a batch of training pictures."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from paddlecls.config import AugmentConfig

_FILL = (124, 116, 104)
_RAND_STRENGTH = 0.3  # RandAugment's usual magnitude of 9 in 30


def _affine(
    image: Image.Image, shear_x: float = 0, shear_y: float = 0, x: float = 0, y: float = 0
) -> Image.Image:
    width, height = image.size
    matrix = (
        1,
        shear_x,
        x * width - shear_x * height / 2,
        shear_y,
        1,
        y * height - shear_y * width / 2,
    )
    return image.transform(
        image.size, Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR, fillcolor=_FILL
    )


# Each takes a picture and a strength from -1 to 1.
_OPERATIONS: tuple[Callable[[Image.Image, float], Image.Image], ...] = (
    lambda image, _: image,
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, s: image.rotate(30 * s, Image.Resampling.BILINEAR, fillcolor=_FILL),
    lambda image, s: _affine(image, shear_x=0.3 * s),
    lambda image, s: _affine(image, shear_y=0.3 * s),
    lambda image, s: _affine(image, x=0.3 * s),
    lambda image, s: _affine(image, y=0.3 * s),
    lambda image, s: ImageEnhance.Brightness(image).enhance(1 + 0.9 * s),
    lambda image, s: ImageEnhance.Color(image).enhance(1 + 0.9 * s),
    lambda image, s: ImageEnhance.Contrast(image).enhance(1 + 0.9 * s),
    lambda image, s: ImageEnhance.Sharpness(image).enhance(1 + 0.9 * s),
    lambda image, s: ImageOps.posterize(image, 8 - round(4 * abs(s))),
    lambda image, s: ImageOps.solarize(image, round(256 * (1 - abs(s)))),
)


def change_pictures(
    pixels: np.ndarray, size: tuple[int, int], options: AugmentConfig, rng: np.random.Generator
) -> np.ndarray:
    """Crop to `size`, apply the policy, flip and erase. Bytes of shape (N, H, W, 3) in and out."""
    if options.crop < 1 or options.policy != "off" or pixels.shape[1:3] != size:
        pixels = np.stack([_change_one(picture, size, options, rng) for picture in pixels])
    if options.flip:
        flipped = rng.random(len(pixels)) < 0.5
        pixels[flipped] = pixels[flipped, :, ::-1]
    for row in np.flatnonzero(rng.random(len(pixels)) < options.erase):
        left, top, right, bottom = map(round, _box(size, rng.uniform(0.02, 0.33), 3.3, rng))
        pixels[row, top:bottom, left:right] = _FILL
    return pixels


def mix_pictures(
    inputs: np.ndarray, targets: np.ndarray, options: AugmentConfig, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Blend pictures (N, 3, H, W) in pairs by mixup or CutMix, and their targets likewise."""
    if not options.mixup and not options.cutmix:
        return inputs, targets
    cuts = not options.mixup or (options.cutmix and rng.random() < 0.5)
    alpha = options.cutmix if cuts else options.mixup
    share = float(rng.beta(alpha, alpha))
    others = np.roll(inputs, 1, axis=0)
    if cuts:
        height, width = inputs.shape[2:]
        left, top, right, bottom = map(round, _box((height, width), share, 1, rng))
        inputs[..., top:bottom, left:right] = others[..., top:bottom, left:right]
        share = (bottom - top) * (right - left) / (height * width)
    else:
        inputs = inputs + share * (others - inputs)
    return inputs, targets + share * (np.roll(targets, 1, axis=0) - targets)


def _change_one(
    pixels: np.ndarray, size: tuple[int, int], options: AugmentConfig, rng: np.random.Generator
) -> np.ndarray:
    box = (
        _box(pixels.shape[:2], rng.uniform(options.crop, 1), 4 / 3, rng)
        if options.crop < 1
        else None
    )
    # A second bilinear pass would leave training pictures softer than those met afterwards.
    image = Image.fromarray(pixels).resize(size[::-1], Image.Resampling.BICUBIC, box)
    for _ in range({"off": 0, "trivial": 1, "rand": 2}[options.policy]):
        strength = rng.uniform(-1, 1)
        if options.policy == "rand":
            strength = math.copysign(_RAND_STRENGTH, strength)
        image = _OPERATIONS[rng.integers(len(_OPERATIONS))](image, strength)
    return np.asarray(image)


def _box(
    size: tuple[int, ...], area: float, most_stretch: float, rng: np.random.Generator
) -> tuple[float, float, float, float]:
    """Return the left, top, right and bottom of a random rectangle of about that area."""
    stretch = most_stretch ** rng.uniform(-1, 1)
    height = size[0] * min(1, math.sqrt(area / stretch))
    width = size[1] * min(1, math.sqrt(area * stretch))
    top, left = rng.uniform(0, size[0] - height), rng.uniform(0, size[1] - width)
    return left, top, min(left + width, size[1]), min(top + height, size[0])
