"""What all plots share: fonts that show any class name, colours, and saving with a caption."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from rich.cells import cell_len, set_cell_size

from paddlecls.console import notice, printable

BLUE, RED, GREY, INK = "#2563eb", "#dc2626", "#b6bec9", "#1c2430"
DPI = 130
CAPTION_PIXELS = 44
SOFTWARE = "paddlecls"
_CHINESE_FONTS = (
    "Microsoft YaHei",
    "SimHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Arial Unicode MS",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Droid Sans Fallback",
)


@contextmanager
def drawing(path: Path, width: int, height: int, caption: str) -> Iterator[Figure]:
    """Yield a figure of that many pixels, and save it with `caption` beneath."""
    style = {
        "font.family": _fonts(),
        "font.size": 8,
        "text.parse_math": False,  # a class may be called $5
        "text.color": INK,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": GREY,
        "legend.frameon": False,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as warned:  # type: ignore[arg-type]
        warnings.simplefilter("always")
        figure = Figure((width / DPI, height / DPI), DPI)
        yield figure
        lines = "\n".join(shortened(line, width // 6) for line in caption.split("\n"))
        figure.text(10, 8, lines, transform=None, size=5.5, color="#667085", va="bottom")
        png = {"metadata": {"Software": SOFTWARE}, "pil_kwargs": {"compress_level": 2}}
        figure.savefig(path, **(png if path.suffix.lower() == ".png" else {}))  # type: ignore[arg-type]
    if any("missing from" in str(warning.message) for warning in warned):
        _ask_for_font()


def shortened(text: str, cells: int) -> str:
    """Fit text in a width, a Chinese character counting twice."""
    text = printable(text)
    return text if cell_len(text) <= cells else set_cell_size(text, cells - 1).rstrip() + "…"


@cache
def _fonts() -> list[str]:
    installed = {font.name for font in font_manager.fontManager.ttflist}
    return ["DejaVu Sans", *[name for name in _CHINESE_FONTS if name in installed][:1]]


@cache
def _ask_for_font() -> None:
    notice(
        "No installed font has every character of the names, so the plots show boxes. Install one "
        f"(on Debian or Ubuntu, fonts-noto-cjk) and delete {matplotlib.get_cachedir()}."
    )
