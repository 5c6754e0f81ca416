"""The comparison's page: one file that opens offline."""

import os
from collections.abc import Sequence
from datetime import date
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator, PercentFormatter

from paddlecls import report
from paddlecls.comparison.entrants import Entrant
from paddlecls.comparison.pictures import Sheet
from paddlecls.comparison.results import HEADINGS, Comparison
from paddlecls.evaluation.proportions import Proportion
from paddlecls.files import spreadsheet, write_text
from paddlecls.report.canvas import drawing, shortened
from paddlecls.report.galleries import thumbnail
from paddlecls.report.page import inline

_MOST_SHOWN = 24
_MOST_CLASS_ROWS = 200


def write_page(
    comparison: Comparison, entrants: Sequence[Entrant], sheet: Sheet, columns: np.ndarray
) -> None:
    """Write the page, and beside it the curves and disagreements.csv."""
    folder, palette = comparison.page.parent, matplotlib.colormaps["tab10"]
    colours = [to_hex(palette(at % palette.N)) for at in range(len(entrants))]
    divisive = columns[(sheet.answers[:, columns] != sheet.answers[0, columns]).any(0)]
    divisive = divisive[np.argsort(-sheet.scores[:, divisive].mean(0), kind="stable")]
    header = ["file_name", "label", *(f"answer of {each.name}" for each in entrants)]
    with spreadsheet(folder / "disagreements.csv", header) as write:
        for at in divisive:
            numbers = sheet.labels[at], *sheet.answers[:, at]
            write([sheet.names[at], *(sheet.classes[number] for number in numbers)])
    pages = Environment(
        loader=FileSystemLoader(
            [Path(f).parent / "templates" for f in (__file__, report.__file__)]
        ),
        autoescape=True,
        undefined=StrictUndefined,
    )
    pages.filters["inline"] = inline
    page = pages.get_template("comparison.html").render(
        comparison=comparison,
        headings=HEADINGS,
        colours=colours,
        curves=_draw_curves(folder, entrants, colours),
        classes=_by_class(sheet, columns)[:_MOST_CLASS_ROWS],
        disagreements=len(divisive),
        cards=_cards(sheet, divisive),
        today=date.today().isoformat(),
    )
    write_text(comparison.page, page.encode("utf-8", "replace").decode())


def _draw_curves(folder: Path, entrants: Sequence[Entrant], colours: list[str]) -> dict[str, Path]:
    """Draw accuracy and loss as a plot each, so that a phone can show one under the other."""
    histories = [each.metrics.get("history") or [] for each in entrants]
    plots = {key: folder / f"{key}.png" for key in ("accuracy", "loss") if any(histories)}
    caption = "Solid: each run's own held-out pictures. Dotted: its training pictures."
    for key, path in plots.items():
        with drawing(path, 720, 540, caption) as figure:
            axes = figure.add_axes((0.11, 0.17, 0.86, 0.75), title=key.capitalize(), xlabel="epoch")
            for entrant, history, colour in zip(entrants, histories, colours, strict=True):
                drawn = [name for name in (f"eval_{key}", key) if history and name in history[0]]
                for name in drawn:
                    axes.plot(
                        [row["epoch"] for row in history],
                        [row[name] for row in history],
                        ("." if len(history) < 15 else "") + (":" if name == key else "-"),
                        color=colour,
                        # Matplotlib hides a label that starts with an underscore.
                        label=f" {shortened(entrant.name, 44)}" if name == drawn[0] else None,
                    )
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            if key == "accuracy":
                axes.yaxis.set_major_formatter(PercentFormatter(1))
            axes.legend(fontsize=7)
    return plots


def _by_class(sheet: Sheet, columns: np.ndarray) -> list[tuple[str, list[Proportion]]]:
    """Return each class's recall under each model, the widest gaps first."""
    rows = []
    for label in np.unique(sheet.labels[columns]):
        at = columns[sheet.labels[columns] == label]
        recalls = [Proportion.of(each[at] == label, sheet.groups[at]) for each in sheet.answers]
        rows.append((sheet.classes[label], recalls))
    return sorted(rows, key=lambda row: min(row[1]) - max(row[1]))


def _cards(sheet: Sheet, columns: np.ndarray) -> list[dict[str, Any]]:
    if not sheet.data:
        return []
    pictures = dict(zip(sheet.readable.tolist(), sheet.data.images.pictures, strict=True))
    return [
        {
            "image": thumbnail(pictures[at], sheet.data.scan.levels),
            "name": os.path.basename(sheet.names[at]),
            "label": sheet.classes[sheet.labels[at]],
            "answers": [
                (sheet.classes[answer], score)
                for answer, score in zip(sheet.answers[:, at], sheet.scores[:, at], strict=True)
            ],
        }
        for at in [at for at in columns.tolist() if at in pictures][:_MOST_SHOWN]
    ]
