"""report.html, one file that opens offline, and the plots and list of suspects beside it."""

import base64
import io
import platform
from collections.abc import Sequence
from datetime import date
from functools import singledispatch
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from paddlecls import __version__
from paddlecls.config import dump_recipe
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.multilabel import MultiLabelEvaluation, MultiLabelPredictions
from paddlecls.evaluation.predictions import Predictions
from paddlecls.files import write_text
from paddlecls.report import advice, charts, galleries
from paddlecls.report.findings import MOST_LISTED, Findings
from paddlecls.runtime import installed_versions

_PICTURES_IN_ALL_CELLS = 300
_MOST_IN_A_CELL = 8
_MOST_CURVES = 12
_MOST_CLASS_ROWS = 1000
_LIBRARIES = ("paddlepaddle", "paddlepaddle-gpu", "numpy", "pillow")


def write_report(folder: Path, findings: Findings) -> dict[str, Path]:
    """Write report.html, suspects.csv and plots/, and return the plots by name."""
    evaluation, caption, drawn = findings.evaluation, findings.caption, folder / "plots"
    drawn.mkdir(exist_ok=True)
    findings.checked.write_suspects(folder / "suspects.csv")
    template, content = _content(evaluation, findings, drawn)
    samples, classes = findings.samples(25), evaluation.predictions.classes
    galleries.draw_samples(
        drawn / "samples.png", [(s.image, s.truth or "") for s in samples], caption
    )
    if findings.history:
        charts.draw_curves(drawn / "curves.png", findings.history, caption)
    if labels := [classes.index(point.name) for point in content["points"]][:_MOST_CURVES]:
        charts.draw_tradeoffs(
            drawn / "thresholds.png", evaluation.predictions, labels, False, caption
        )
    charts.draw_calibration(drawn / "calibration.png", evaluation.calibration, caption)
    charts.draw_feature_map(drawn / "features.png", findings.feature_map, classes, caption)
    plots = {path.stem: path for path in drawn.glob("*.png")}

    pages = Environment(
        loader=FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters |= {
        "inline": inline,
        "percent": lambda share: "–" if share is None else f"{share:.1%}",
    }
    page = pages.get_template(template).render(
        content,
        findings=findings,
        evaluation=evaluation,
        plots=plots,
        samples=samples,
        recipe=dump_recipe(findings.config) if findings.config else None,
        versions={"paddlecls": __version__, "Python": platform.python_version()}
        | installed_versions(_LIBRARIES),
        today=date.today().isoformat(),
    )
    write_text(folder / "report.html", page.encode("utf-8", "replace").decode())
    return plots


@singledispatch
def _content(evaluation: Evaluation, findings: Findings, drawn: Path) -> tuple[str, dict[str, Any]]:
    """Draw the plots that suit this kind of figures; return its template, and what that shows."""
    predictions, caption, cells = evaluation.predictions, findings.caption, _cells(findings)
    mistakes = findings.shown(predictions, predictions.mistakes()[:MOST_LISTED])
    galleries.draw_predictions(drawn / "predictions.png", findings.samples(12), caption)
    if mistakes:
        galleries.draw_predictions(drawn / "mistakes.png", mistakes[:9], caption)
    names = [predictions.classes[at] for at in findings.matrix_classes]
    charts.draw_confusion(drawn / "confusion.png", names, findings.matrix, caption)
    suspects = findings.shown(findings.checked, findings.checked.suspects()[:MOST_LISTED])
    recalls = [each.recall.value or 0 for each in evaluation.by_class]
    return "one_class.html", {
        "verdict": advice.verdict(evaluation),
        "steps": advice.next_steps(findings, evaluation.mix_ups),
        "points": evaluation.operating_points,
        "cells": cells,
        "open_cell": next((c[:2] for c in evaluation.mix_ups), next(iter(cells), None)),
        "class_rows": np.argsort(recalls, kind="stable")[:_MOST_CLASS_ROWS].tolist(),
        "mistakes": mistakes,
        "suspects": [each._replace(answer=None) for each in suspects],  # by the likeliest class
    }


@_content.register
def _(
    evaluation: MultiLabelEvaluation, findings: Findings, drawn: Path
) -> tuple[str, dict[str, Any]]:
    predictions, checked = evaluation.predictions, findings.checked
    assert isinstance(checked, MultiLabelPredictions)

    def shown(among: Predictions, pairs: Sequence[tuple[int, int]]) -> list[galleries.Shown]:
        """Each picture with one label's probability."""
        pictures = findings.shown(among, np.array([row for row, _ in pairs], int))
        answers = ((among.classes[at], float(among.label_scores[row, at])) for row, at in pairs)
        return [p._replace(answer=answer) for p, answer in zip(pictures, answers, strict=True)]

    weakest = np.argsort(
        [2 if each is None else each for each in evaluation.average_precisions]
    ).tolist()
    details: dict[str, list[Any]] = {}
    for label in weakest[:_MOST_CURVES]:
        own, raised = predictions.has(label)
        worst = np.argsort(-np.abs(predictions.scores_of(label) - own), kind="stable")
        kinds = {
            "Missed": worst[(own & ~raised)[worst]],
            "False alarms": worst[(raised & ~own)[worst]],
        }
        details[predictions.classes[label]] = [
            (title, len(rows), shown(predictions, [(row, label) for row in rows[:_MOST_IN_A_CELL]]))
            for title, rows in kinds.items()
        ]
    charts.draw_tradeoffs(
        drawn / "labels.png", predictions, weakest[:_MOST_CURVES], True, findings.caption
    )
    missing = [(row, at) for row, at in checked.doubted().tolist() if not checked.labels[row, at]]
    wanted = findings.config.decision.recall if findings.config else {}
    return "several_labels.html", {
        "verdict": advice.labels_verdict(evaluation),
        "steps": advice.next_steps(findings),
        "points": [point for point in evaluation.operating_points if point.name in wanted],
        "guessing": float(predictions.labels.mean()),
        "class_rows": weakest[:_MOST_CLASS_ROWS],
        "details": details,
        "suspects": shown(checked, missing[:MOST_LISTED]),
    }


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


def inline(picture: Any) -> str:
    """Return a PNG file or a PIL picture as a data address."""
    if isinstance(picture, Image.Image):
        buffer = io.BytesIO()
        picture.save(buffer, "JPEG", quality=72)
        return "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
    return "data:image/png;base64," + base64.b64encode(picture.read_bytes()).decode()
