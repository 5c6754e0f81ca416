"""Plots made of pictures. They are laid out in pixels, as a grid of axes is ten times slower."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.patches import Rectangle
from PIL import Image

from paddlecls.data.decoding import Picture
from paddlecls.data.levels import Levels
from paddlecls.errors import PictureError
from paddlecls.report.canvas import BLUE, CAPTION_PIXELS, GREY, INK, RED, drawing, shortened

SIDE = 144
_GAP = 16
_BAR_WIDTH = 200
_MOST_BARS = 4


class Shown(NamedTuple):
    """A picture and what the model made of it."""

    image: Image.Image
    name: str
    guesses: Sequence[tuple[str, float]]  # best first
    truth: str | None = None
    unfamiliar: bool = False
    answer: tuple[str, float] | None = None  # where a threshold may have overruled the first guess
    applying: Sequence[str] | None = None  # the whole answer, where it may be several labels

    @property
    def is_right(self) -> bool:
        """Whether the answer is the true one."""
        return self.ranked[0][0] == self.truth

    @property
    def ranked(self) -> list[tuple[str, float]]:
        """The answer, and then the other guesses."""
        answer = self.answer or self.guesses[0]
        return [answer, *(each for each in self.guesses if each[0] != answer[0])]


def thumbnail(picture: Picture, levels: Levels) -> Image.Image:
    """Return a picture at the size at which it is shown."""
    try:
        return picture.preview(SIDE, levels)
    except PictureError:  # moved while the run went on
        return Image.new("RGB", (SIDE, SIDE), "grey")


def draw_samples(path: Path, samples: Sequence[tuple[Image.Image, str]], caption: str) -> None:
    """Draw labelled pictures, five to a row."""
    sheet, corners = _sheet([image for image, _ in samples], 5, SIDE + _GAP, SIDE + 34)
    with drawing(path, *sheet.size, caption) as figure:
        figure.figimage(np.asarray(sheet))
        for (x, y), (_, label) in zip(corners, samples, strict=True):
            figure.text(
                x + SIDE / 2, y - 18, shortened(label, 20), transform=None, ha="center", size=7
            )


def draw_predictions(path: Path, shown: Sequence[Shown], caption: str) -> None:
    """Draw pictures beside their bars: blue for the true class, red for a wrong guess."""
    sheet, corners = _sheet(
        [each.image for each in shown], 3, SIDE + _BAR_WIDTH + 3 * _GAP, SIDE + 56
    )
    with drawing(path, *sheet.size, caption) as figure:
        figure.figimage(np.asarray(sheet))
        for (x, y), each in zip(corners, shown, strict=True):
            best = each.ranked[0][0] if each.applying is None else ";".join(each.applying) or "[]"
            colour = INK if each.truth is None else BLUE if best == each.truth else RED
            verdict = shortened(best, 23) + (", unfamiliar" if each.unfamiliar else "")
            verdict += (
                f" (true: {shortened(each.truth, 23)})" if each.truth not in (None, best) else ""
            )
            figure.text(x, y - 18, shortened(verdict, 50), transform=None, color=colour, size=7.5)
            figure.text(
                x, y - 34, shortened(each.name, 58), transform=None, color="#667085", size=6
            )
            for rank, (name, probability) in enumerate(each.ranked[:_MOST_BARS]):
                left, top = x + SIDE + 12, y + SIDE - 14 - 36 * rank
                is_blue = name in ([each.truth or best] if each.applying is None else each.applying)
                fill = BLUE if is_blue else RED if rank == 0 and each.applying is None else GREY
                figure.text(
                    left, top, f"{shortened(name, 23)}  {probability:.0%}", transform=None, size=6.5
                )
                figure.patches.append(
                    Rectangle(
                        (left, top - 16), max(1, _BAR_WIDTH * probability), 10, facecolor=fill
                    )
                )


def _sheet(
    images: Sequence[Image.Image], columns: int, width: int, height: int
) -> tuple[Image.Image, list[tuple[int, int]]]:
    """Paste pictures in a grid, and return their lower left corners, from the bottom."""
    rows = -(-len(images) // columns)
    sheet = Image.new(
        "RGB", (_GAP + columns * width, _GAP + rows * height + CAPTION_PIXELS), "white"
    )
    corners = []
    for at, image in enumerate(images):
        x, y = _GAP + at % columns * width, _GAP + at // columns * height
        sheet.paste("#f2f4f7", (x, y, x + SIDE, y + SIDE))
        sheet.paste(image, (x + (SIDE - image.width) // 2, y + (SIDE - image.height) // 2))
        corners.append((x, sheet.height - y - SIDE))
    return sheet, corners
