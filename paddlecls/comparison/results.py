"""The figures of a comparison, and the function that makes them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import combinations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from paddlecls.comparison.entrants import Entrant, differing_settings, open_entrants
from paddlecls.comparison.pictures import NO_ANSWER, Sheet, caveats, fill_sheet
from paddlecls.config import load_recipe
from paddlecls.config.recipes import Overrides, parse_overrides
from paddlecls.console import count, notice
from paddlecls.data.splits import spread_sample
from paddlecls.errors import InputError, some
from paddlecls.evaluation.paired import LEVEL, holm, paired_p_value
from paddlecls.evaluation.proportions import Proportion
from paddlecls.files import write_json
from paddlecls.inference import costs
from paddlecls.runs import check_vacant, results_folder


class Result(NamedTuple):
    """One model's row of the table. None stands for what is not known."""

    run: str
    model: str
    accuracy: Proportion
    parameters: int | None
    megabytes: float | None
    training_seconds: float | None
    ms: float
    other_classes: list[str]  # those of its classes that some other model lacks
    other_accuracy: Proportion

    def cells(self) -> list[str]:
        """Return the row as text, under HEADINGS."""
        right = self.accuracy
        known = zip(self[3:7], ("{:,}", "{:,.1f} MB", "{:,.0f} s", "{:,.1f} ms"), strict=True)
        return [
            self.run,
            f"{right:.1%}",
            f"{right.low:.1%}–{right.high:.1%}",
            *("–" if value is None else form.format(value) for value, form in known),
        ]


HEADINGS = ("run", "accuracy", "95% interval", "parameters", "file", "training", "a picture")


class Pair(NamedTuple):
    """The paired test of two models. `first` is right at least as often as `second`."""

    first: str
    second: str
    only_first: int  # pictures that it alone gets right
    only_second: int
    p_value: float  # allowing for the number of pairs

    @property
    def differs(self) -> bool:
        """Whether the difference is more than chance."""
        return self.p_value <= LEVEL

    def __str__(self) -> str:
        verdict = f"{self.first} and {self.second} can't be told apart"
        if self.differs:
            verdict = f"{self.first} is better than {self.second} by more than chance"
        p = "p < 0.001" if self.p_value < 0.001 else f"p = {self.p_value:.3f}"
        return (
            f"{verdict}: the first alone is right on {count(self.only_first, 'picture')}, "
            f"the second alone on {self.only_second:,} ({p})."
        )


@dataclass(frozen=True, repr=False)
class Comparison:
    """Several models' figures on the same pictures.

    Attributes:
        results: For each model, in the order given: `run`, `accuracy`, `parameters`, `megabytes`,
            `training_seconds` and `ms`.
        pairs: For each two models, the paired test: `first`, `second`, `p_value` and `differs`.
        settings: The recipe keys that differ, with each model's value.
        data: Where the pictures came from.
        notes: What a reader must know to trust the figures.
        page: The page that shows all this, with curves and the pictures that divide the models.
    """

    results: list[Result]
    pairs: list[Pair]
    settings: dict[str, list[str]]
    data: str
    notes: list[str]
    page: Path = Path()

    @property
    def count(self) -> int:
        """How many pictures every model was scored on."""
        return self.results[0].accuracy.total

    @property
    def best(self) -> Result:
        """The model that is right most often, whether or not by more than chance."""
        return max(self.results, key=lambda result: result.accuracy)

    @property
    def headline(self) -> str:
        """The outcome in one line."""
        best = self.best.run
        rivals = [pair for pair in self.pairs if pair.first == best]
        tied = [pair.second for pair in rivals if not pair.differs]
        if not rivals:
            return f"{best} is right on {self.best.accuracy:.1%} of the pictures"
        if not tied:
            return f"{best} is the most accurate, by more than chance"
        if not any(pair.differs for pair in self.pairs):
            return "No difference in accuracy is more than chance"
        return f"{best} leads, but can't be told apart from {some(tied)}"

    def as_list(self) -> list[dict[str, Any]]:
        """Return what `compare --json` prints."""
        return [
            {
                **result._asdict(),
                **result.accuracy.as_dict("accuracy"),
                **result.other_accuracy.as_dict("other_accuracy"),
                "count": self.count,
                "correct": result.accuracy.hits,
                "other_count": result.other_accuracy.total,
                "better_than": [
                    p.second for p in self.pairs if p.differs and p.first == result.run
                ],
                "p_values": {
                    pair.second if pair.first == result.run else pair.first: pair.p_value
                    for pair in self.pairs
                    if result.run in pair[:2]
                },
                "settings": {key: values[at] for key, values in self.settings.items()},
                "data": self.data,
                "notes": self.notes,
            }
            for at, result in enumerate(self.results)
        ]

    def _repr_html_(self) -> str:
        """The table and the verdict, for a notebook."""
        rows = [("th", HEADINGS), *(("td", result.cells()) for result in self.results)]
        cells = ("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in row) for tag, row in rows)
        lines = [f"{self.headline}, on {count(self.count, 'picture')}.", *self.pairs, *self.notes]
        table = "".join(f"<tr>{row}</tr>" for row in cells)
        return f"<table>{table}</table>" + "".join(f"<p>{escape(str(x))}</p>" for x in lines)

    def __repr__(self) -> str:
        return f"<Comparison on {count(self.count, 'picture')}: {self.headline}>"


def compare(
    models: Sequence[Any],
    on: Any = None,
    labels: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    overrides: Overrides = (),
) -> Comparison:
    """Compare models on pictures that none of them trained on, and write a page.

    Args:
        models: Classifiers, runs' folders, model files or exports.
        on: Labelled pictures, in any form that `train` takes. Without it, those that the runs
            held out.
        labels: One for each picture, if `on` is a list of pictures.
        out: A new folder for the page. Without it, one under runs/.
        overrides: The device, and how to read `on`, as in `{"data.group": "camera"}`.

    Returns:
        Each model's accuracy and costs, and for each two whether they differ by more than chance.

    Example:
        >>> comparison = paddlecls.compare(["runs/photos", "runs/photos-2"])
        >>> print(comparison.headline, comparison.page)
    """
    from paddlecls.comparison.page import write_page

    keys, folder = parse_overrides(overrides), None if out is None else Path(out)
    _check_keys(keys, on)
    recipe = load_recipe(None, keys)
    check_vacant(folder)
    entrants = open_entrants(models, recipe.device)
    shared = set.intersection(*(set(each.model.card.classes) for each in entrants))
    if not shared:
        raise InputError("These models share no class, so there is nothing to compare them on.")
    sheet = fill_sheet(entrants, recipe.data, on, labels)
    columns, notes = _common_pictures(sheet, shared, on is not None)
    notice("Timing each model on single pictures.")
    comparison = Comparison(
        [_result(sheet, at, each, columns, shared) for at, each in enumerate(entrants)],
        _pairs(sheet, entrants, columns),
        differing_settings(entrants),
        sheet.source,
        [*notes, *sheet.notes, *caveats(sheet, entrants, columns)],
    )
    folder = results_folder("compare", folder)
    comparison = replace(comparison, page=folder / "report.html")
    write_page(comparison, entrants, sheet, columns)
    write_json(folder / "comparison.json", comparison.as_list())
    return comparison


def _check_keys(keys: dict[str, Any], on: Any) -> None:
    load_recipe("finetune", keys)  # a misspelt key gets its own message
    reading = ("encoding", "label_column", "class_level", "group", "keep_together", "multi_label")
    for key in sorted(keys.keys() - {"device", *(f"data.{k}" for k in reading if on is not None)}):
        raise InputError(f"-o {key} has no effect here: only device does, and how --on is read.")


def _common_pictures(
    sheet: Sheet, shared: set[str], is_given: bool
) -> tuple[np.ndarray, list[str]]:
    """Return the pictures that count for every model, and say which were left out."""
    is_shared = np.isin(sheet.labels, sheet.numbers(sorted(shared))) & ~sheet.is_repeat
    columns = np.flatnonzero(is_shared & (sheet.answers != NO_ANSWER).all(0))
    if not is_shared.any():
        raise InputError(
            f"No picture of {sheet.source} is of a class that the models share "
            f"({some(sorted(shared), 8)}). Name such pictures with --on SOURCE."
        )
    is_lost = not is_given and len(sheet.readable) < len(sheet.names)
    why = "trained one of the models" + ", or can no longer be read" * is_lost
    if not len(columns):
        advice = ", or leave it out to use the runs' held-out answers" * is_given
        raise InputError(
            f"Every picture of {sheet.source} {why}. Name new pictures with --on SOURCE{advice}."
        )
    notes = []
    if left_out := int(is_shared.sum()) - len(columns):
        notes.append(f"Left out {count(left_out, 'picture')} that {why}.")
    if others := [repr(name) for name in sheet.classes if name not in shared]:
        notes.append(
            f"Not every model knows {some(others, 8)}. The comparison is on pictures of the "
            f"{count(len(shared), 'shared class', 'shared classes')}, where answering any other "
            "class is a mistake."
        )
    if absent := shared - {sheet.classes[at] for at in np.unique(sheet.labels[columns])}:
        notes.append(f"None of these pictures shows {some(map(repr, sorted(absent)), 8)}.")
    return columns, notes


def _result(
    sheet: Sheet, number: int, entrant: Entrant, columns: np.ndarray, shared: set[str]
) -> Result:
    model, right = entrant.model, sheet.answers[number] == sheet.labels
    others = [name for name in model.card.classes if name not in shared]
    apart = np.isin(sheet.labels, sheet.numbers(others)) & ~sheet.is_repeat
    apart &= sheet.answers[number] != NO_ANSWER
    preprocess = model.card.preprocess
    pixels = np.zeros((3, *preprocess.size, 3), np.uint8)
    if data := sheet.data:
        rows = spread_sample(data.images.labels, costs.MOST_TIMED)
        pixels = np.stack([preprocess.pixels(data.images.pictures[row]) for row in rows])
    return Result(
        entrant.name,
        model.card.description,
        Proportion.of(right[columns], sheet.groups[columns]),
        costs.count_parameters(model),
        costs.megabytes(model.path) if model.path else None,
        entrant.metrics.get("training_seconds"),
        costs.milliseconds(model, pixels),
        others,
        Proportion.of(right[apart], sheet.groups[apart]),
    )


def _pairs(sheet: Sheet, entrants: Sequence[Entrant], columns: np.ndarray) -> list[Pair]:
    right = (sheet.answers == sheet.labels)[:, columns]
    pairs = list(combinations(np.argsort(-right.sum(1), kind="stable"), 2))
    p_values = holm([paired_p_value(right[a], right[b], sheet.groups[columns]) for a, b in pairs])
    return [
        Pair(
            entrants[a].name,
            entrants[b].name,
            int(np.sum(right[a] & ~right[b])),
            int(np.sum(right[b] & ~right[a])),
            p_value,
        )
        for (a, b), p_value in zip(pairs, p_values, strict=True)
    ]
