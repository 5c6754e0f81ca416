"""Results as text for the terminal."""

from collections.abc import Iterable, Sequence
from functools import singledispatch

from rich.cells import cell_len

from paddlecls.console import count, printable
from paddlecls.data.audit import Audit
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.multilabel import MultiLabelEvaluation
from paddlecls.evaluation.proportions import Proportion

_MOST_CLASSES = 40
_MOST_CLASSES_IN_A_MATRIX = 12
_MOST_EXAMPLES = 5


def say(line: str = "") -> None:
    """Print one line of results."""
    print(printable(line))


def table(rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print aligned columns, numbers to the right. No cell is ever cut short or wrapped."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = (
            cell + gap if at < text_columns else gap + cell
            for at, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        say("  ".join(padded).rstrip())


def percent(value: float | None) -> str:
    """Write a share, or a dash for none."""
    return "–" if value is None else f"{value:.1%}"


@singledispatch
def show_evaluation(evaluation: Evaluation) -> None:
    """Print the classes, the confusions, and last the headline with whatever qualifies it."""
    classes = evaluation.by_class
    if len(classes) > _MOST_CLASSES:
        say(
            f"The {_MOST_CLASSES // 2} weakest of {len(classes):,} classes "
            "(metrics.json has them all):"
        )
        classes = sorted((c for c in classes if c.recall.total), key=lambda c: c.recall)[
            : _MOST_CLASSES // 2
        ]
    rows = [
        (
            c.name,
            f"{c.recall.hits}/{c.recall.total}",
            percent(c.recall.value),
            f"{c.recall.low:.0%}–{c.recall.high:.0%}",
            percent(c.precision),
            percent(c.f1),
        )
        for c in classes
    ]
    table([("class", "right", "recall", "95% interval", "precision", "F1"), *rows])
    say()
    _show_confusions(evaluation)
    names = evaluation.predictions.classes
    low, high = evaluation.balanced_interval
    say(f"Model     {evaluation.model}")
    say(f"Data      {evaluation.data} ({evaluation.basis})")
    if evaluation.unscored or evaluation.other_scenes is not None:
        say(f"Result    {evaluation.headline}")
    scope = "of those classes only, " if evaluation.unscored else ""
    say(
        f"Accuracy  {scope}{evaluation.right}; "
        f"always answering the commonest class gets {evaluation.baseline:.1%}"
    )
    if evaluation.other_scenes is not None:
        say(f"          on other scenes {evaluation.other_scenes}")
    say(f"Balanced  {evaluation.balanced_accuracy:.1%} (95% interval {low:.1%}–{high:.1%})")
    for k, hits in [each for each in evaluation.top_k.items() if 2 * each[0] <= len(names)][-1:]:
        say(f"Top-{k}     {hits}")
    say(f"Loss      {evaluation.loss:.4f}; calibration error {evaluation.calibration.error:.3f}")
    for point in evaluation.operating_points:
        say(
            f"Decision  '{point.name}' from probability {point.threshold:.3g}: "
            f"recall {point.recall}, false alarms {point.false_alarms}"
        )
    for note in evaluation.notes:
        say(f"Note      {note}")


@show_evaluation.register
def _(evaluation: MultiLabelEvaluation) -> None:
    figures = zip(
        evaluation.by_class, evaluation.average_precisions, evaluation.precisions, strict=True
    )
    ranked = sorted(figures, key=lambda each: each[1] or 0)
    if len(ranked) > _MOST_CLASSES:
        say(f"The {_MOST_CLASSES} weakest of {len(ranked):,} labels (metrics.json has them all):")
    rows = [
        (
            c.name,
            c.recall.total,
            percent(average),
            _ranged(c.recall),
            _ranged(precision),
            percent(c.f1),
        )
        for c, average, precision in ranked[:_MOST_CLASSES]
    ]
    table([("label", "pictures", "average precision", "recall", "precision", "F1"), *rows])
    say()
    say(f"Model     {evaluation.model}")
    say(f"Data      {evaluation.data} ({evaluation.basis})")
    for title, name in (("mAP", "mean_average_precision"), ("F1", "f1")):
        low, high = evaluation.intervals[name]
        say(f"{title:10}{getattr(evaluation, name):.1%} (95% interval {low:.1%}–{high:.1%})")
    say(f"All right {evaluation.right}")
    for note in evaluation.notes:
        say(f"Note      {note}")


def _ranged(share: Proportion) -> str:
    return f"{share:.1%} ({share.low:.0%}–{share.high:.0%})" if share.total else "–"


def _show_confusions(evaluation: Evaluation) -> None:
    names = evaluation.predictions.classes
    if len(names) <= _MOST_CLASSES_IN_A_MATRIX:
        rows = [
            (f"{at + 1:>2} {name}", *(n or "·" for n in row))
            for at, (name, row) in enumerate(zip(names, evaluation.confusion_matrix, strict=True))
        ]
        table([("true \\ predicted", *range(1, len(names) + 1)), *rows])
    elif wrong := [(names[a], names[b], n) for a, b, n in evaluation.mix_ups[:10]]:
        table([("true", "taken for", "times"), *wrong], text_columns=2)
    say()


def show_pictures(evaluation: Evaluation) -> None:
    """Print each picture's true and predicted class."""
    found = evaluation.predictions
    named = (map(found.named, each) for each in (found.labels, found.answers))
    rows = (
        (n, a, b, "" if a == b else "wrong") for n, a, b in zip(found.names, *named, strict=True)
    )
    table([("picture", "true", "predicted", ""), *rows], 4)
    say()


def show_audit(audit: Audit) -> None:
    """Print counts, sizes and findings."""
    sides = list(next(iter(audit.classes.values()), {}))
    headings = ["pictures"] if sides == ["train"] else sides
    table(
        [
            ("class", *headings),
            *((name, *counts.values()) for name, counts in audit.classes.items()),
        ]
    )
    say()
    say(
        "Sizes: "
        + ", ".join(f"{rank} {width}×{height}" for rank, (width, height) in audit.sizes.items())
        + "."
    )
    if audit.bursts:
        say(f"EXIF times show {count(audit.bursts, 'burst')}. Training keeps each together.")
    findings = audit.findings()
    for sentence, examples in findings:
        say(sentence)
        for example in examples[:_MOST_EXAMPLES]:
            say(f"  {example}")
        if len(examples) > _MOST_EXAMPLES:
            say(f"  and {len(examples) - _MOST_EXAMPLES:,} more (--json lists them all)")
    if not findings:
        say(f"Nothing is wrong with these {count(audit.count, 'picture')}.")
