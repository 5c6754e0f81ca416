"""report.html, one file that opens offline, and the plots and list of suspects beside it."""

import base64
import io
import platform
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from paddlecls import __version__
from paddlecls.config import dump_recipe
from paddlecls.evaluation.predictions import Predictions
from paddlecls.files import spreadsheet, write_text
from paddlecls.report import advice, charts, galleries
from paddlecls.report.findings import MOST_LISTED, Findings
from paddlecls.runtime import installed_versions

_PICTURES_IN_ALL_CELLS = 300
_MOST_IN_A_CELL = 8
_MOST_CLASS_ROWS = 1000
_LIBRARIES = ("paddlepaddle", "paddlepaddle-gpu", "numpy", "pillow")


def write_report(folder: Path, findings: Findings) -> dict[str, Path]:
    """Write report.html, suspects.csv and plots/, and return the plots by name."""
    plots = _draw_plots(folder / "plots", findings)
    suspects = findings.checked.suspects()
    _write_suspects(folder / "suspects.csv", findings.checked, suspects)
    predictions = findings.evaluation.predictions
    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "inline": _inline,
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
    }
    classes, cells = findings.evaluation.by_class, _cells(findings)
    weakest_first = sorted(range(len(classes)), key=lambda at: classes[at].recall.value or 0)
    page = pages.get_template("report.html").render(
        findings=findings,
        evaluation=findings.evaluation,
        verdict=advice.verdict(findings),
        steps=advice.next_steps(findings),
        plots=plots,
        cells=cells,
        open_cell=next((c[:2] for c in findings.evaluation.mix_ups), next(iter(cells), None)),
        class_rows=weakest_first[:_MOST_CLASS_ROWS],
        mistakes=findings.shown(predictions, predictions.mistakes()[:MOST_LISTED]),
        suspects=findings.shown(findings.checked, suspects[:MOST_LISTED]),
        samples=findings.samples(25),
        recipe=dump_recipe(findings.config) if findings.config else None,
        versions={"paddlecls": __version__, "Python": platform.python_version()}
        | installed_versions(_LIBRARIES),
        today=date.today().isoformat(),
    )
    write_text(folder / "report.html", page.encode("utf-8", "replace").decode())
    return plots


def _draw_plots(folder: Path, findings: Findings) -> dict[str, Path]:
    folder.mkdir(exist_ok=True)
    evaluation, caption, classes = (
        findings.evaluation,
        findings.caption,
        findings.model.card.classes,
    )
    galleries.draw_samples(
        folder / "samples.png", [(s.image, s.truth or "") for s in findings.samples(25)], caption
    )
    galleries.draw_predictions(folder / "predictions.png", findings.samples(12), caption)
    if mistakes := findings.shown(evaluation.predictions, evaluation.predictions.mistakes()[:9]):
        galleries.draw_predictions(folder / "mistakes.png", mistakes, caption)
    if findings.history:
        charts.draw_curves(folder / "curves.png", findings.history, caption)
    charts.draw_confusion(
        folder / "confusion.png",
        [classes[at] for at in findings.matrix_classes],
        findings.matrix,
        caption,
    )
    charts.draw_calibration(folder / "calibration.png", evaluation.calibration, caption)
    charts.draw_feature_map(folder / "features.png", findings.feature_map, classes, caption)
    return {path.stem: path for path in folder.glob("*.png")}


def _write_suspects(path: Path, predictions: Predictions, rows: np.ndarray) -> None:
    columns = "rank file_name label label_probability suggested suggested_probability"
    with spreadsheet(path, columns.split()) as write:
        for rank, row in enumerate(rows, 1):
            own = (
                predictions.classes[predictions.labels[row]],
                f"{predictions.label_scores[row]:.6f}",
            )
            best = (
                predictions.classes[predictions.top_ids[row, 0]],
                f"{predictions.top_scores[row, 0]:.6f}",
            )
            write((rank, predictions.names[row], *own, *best))


def _cells(findings: Findings) -> dict[tuple[int, int], list[galleries.Shown]]:
    """Return some pictures for each cell of the matrix, fewer the more cells there are."""
    predictions, shown = findings.evaluation.predictions, findings.matrix_classes
    filled = [(shown[row], shown[column]) for row, column in np.argwhere(findings.matrix)]
    each = int(np.clip(_PICTURES_IN_ALL_CELLS // max(1, len(filled)), 1, _MOST_IN_A_CELL))
    surest = np.argsort(-predictions.answer_scores, kind="stable")
    labels, guesses = predictions.labels[surest], predictions.answers[surest]
    return {
        (a, b): findings.shown(predictions, surest[(labels == a) & (guesses == b)][:each])
        for a, b in filled
    }


def _inline(picture: Any) -> str:
    """Return a PNG file or a PIL picture as a data address."""
    if isinstance(picture, Image.Image):
        buffer = io.BytesIO()
        picture.save(buffer, "JPEG", quality=72)
        return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
    return "data:image/png;base64," + base64.b64encode(picture.read_bytes()).decode()
