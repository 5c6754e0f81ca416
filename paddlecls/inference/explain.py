"""Heat maps by occlusion, which needs nothing of a model but its answers."""

from itertools import product

import numpy as np
from PIL import Image

from paddlecls.data.decoding import Picture
from paddlecls.inference.classifier import Classifier

_CELLS = 6
_HOT = np.array([255, 60, 0], np.float32)


def heat(model: Classifier, pixels: np.ndarray) -> np.ndarray:
    """Return a small grid, 0 to 1, of how much hiding each part weakens the model's answer."""
    rows, columns = (np.linspace(0, side, _CELLS + 1).astype(int) for side in pixels.shape[:2])
    # Two cells by two, so that each cell is hidden several times, with different neighbours.
    windows = list(product(range(-1, _CELLS), repeat=2))
    hidden = np.repeat(pixels[None], 1 + len(windows), axis=0)
    masks = np.zeros((len(windows), _CELLS, _CELLS))
    for picture, mask, (row, column) in zip(hidden[1:], masks, windows, strict=True):
        top, bottom, left, right = np.clip([row, row + 2, column, column + 2], 0, _CELLS)
        picture[rows[top] : rows[bottom], columns[left] : columns[right]] = pixels.mean((0, 1))
        mask[top:bottom, left:right] = 1
    outputs = model.outputs(hidden)
    probabilities, task = outputs.probabilities.astype(np.float64), model.card.task
    best = task.named(probabilities[0], outputs.answers[0])[0]
    # Log odds, as a probability near 1 hardly moves.
    odds = np.log(probabilities[:, best] + 1e-30) - np.log(
        task.against(probabilities, best) + 1e-30
    )
    weakening = np.tensordot(odds[0] - odds[1:], masks, 1).clip(0)
    return np.asarray(weakening / (weakening.max() or 1))


def heat_map(model: Classifier, picture: Picture, side: int) -> Image.Image:
    """Return the picture, at most `side` pixels long, glowing where the answer comes from."""
    grid = heat(model, model.card.preprocess.pixels(picture))
    image = picture.preview(side, model.card.preprocess.levels)
    glow = np.asarray(
        Image.fromarray(grid.astype(np.float32)).resize(image.size, Image.Resampling.BICUBIC)
    )
    strength = 0.6 * glow.clip(0, 1)[..., None] ** 2
    dimmed = np.asarray(image.convert("L"), np.float32)[..., None] * 0.6 + np.asarray(image) * 0.3
    return Image.fromarray((dimmed * (1 - strength) + _HOT * strength).astype(np.uint8))
