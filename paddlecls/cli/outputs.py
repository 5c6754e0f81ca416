"""The forms in which `paddlecls infer` hands out its predictions."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from paddlecls.cli.output_files import OutputFile
from paddlecls.data.decoding import Picture
from paddlecls.data.memory import class_name
from paddlecls.errors import InputError
from paddlecls.files import spreadsheet
from paddlecls.inference.classifier import Classifier, Prediction

Sink = Callable[[Picture, Prediction], None]
_MOST_PLOTTED = 24
_CSV_COLUMNS = ("file_name", "label", "probability", "unfamiliar")


def checked_files(
    csv: Path | None, plot: Path | None
) -> tuple[OutputFile | None, OutputFile | None]:
    """Refuse, before any work, a file that cannot or must not be written."""
    if plot and plot.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf", ".svg"):
        raise InputError(f"--plot {plot}: name a .png, .jpg, .pdf or .svg file.")
    if csv and plot and os.path.realpath(csv) == os.path.realpath(plot):
        raise InputError(f"--csv and --plot both name {csv}. Give each a file of its own.")
    return OutputFile("--csv", csv) if csv else None, OutputFile("--plot", plot) if plot else None


def line(prediction: Prediction, truth: dict[str, str]) -> str:
    """Describe one prediction for the terminal."""
    scores = dict(zip(prediction.label_names, prediction.scores, strict=True))
    scores[class_name(prediction.label)] = prediction.probability
    others = (f"{n} {s:.1%}" for n, s in scores.items() if n not in prediction.applying)
    applying = (f"{n} {scores[n]:.1%}" if n in scores else n for n in prediction.applying)
    answer = ", ".join(applying) or "none of the labels"
    if prediction.labels is None and prediction.label_name != prediction.label_names[0]:
        answer += " by its threshold"
    marks = " unfamiliar" * prediction.unfamiliar + " unsure" * prediction.unsure
    parts = [prediction.file_name, answer + ";" * bool(marks and prediction.labels) + marks]
    parts += [f"({rest})"] if (rest := ", ".join(others)) else []
    return "  ".join(parts + ([f"true: {truth[prediction.file_name]}"] if truth else []))


@contextmanager
def json_array() -> Iterator[Sink]:
    """Print one JSON array, as its items come."""
    before = "["

    def write(_: Picture, prediction: Prediction) -> None:
        nonlocal before
        print(before + json.dumps(prediction.as_dict()), end="")
        before = ",\n "

    yield write
    print("[]" if before == "[" else "]")


@contextmanager
def csv_file(path: Path, model: Classifier, top_k: int) -> Iterator[Sink]:
    """Write a row a picture."""
    ranks = [f"{column}_{rank + 1}" for rank in range(top_k) for column in ("class", "score")]
    rows = 0
    with spreadsheet(path, [*_CSV_COLUMNS, *ranks, "model", "unsure"]) as write_row:

        def write(_: Picture, found: Prediction) -> None:
            nonlocal rows
            rows += 1
            guesses = [
                cell
                for n, s in zip(found.label_names, found.scores, strict=True)
                for cell in (n, f"{s:.6f}")
            ]
            write_row(
                [
                    found.file_name,
                    found.label_name,
                    f"{found.confidence:.6f}",
                    found.unfamiliar,
                    *guesses,
                    str(model.path or "names alone"),
                    found.unsure,
                ]
            )

        yield write
    if not rows:  # a mistyped path must not cost the earlier results
        path.unlink()


@contextmanager
def plot_file(
    path: Path, model: Classifier, truth: dict[str, str], explain: bool, caption: str
) -> Iterator[Sink]:
    """Draw the first pictures beside their probabilities, or as heat maps."""
    from paddlecls.inference.explain import heat_map
    from paddlecls.report.galleries import SIDE, Shown, draw_predictions, thumbnail

    shown: list[Shown] = []
    levels = model.card.preprocess.levels

    def keep(picture: Picture, found: Prediction) -> None:
        if len(shown) < _MOST_PLOTTED:
            image = heat_map(model, picture, SIDE) if explain else thumbnail(picture, levels)
            guesses = list(zip(found.label_names, found.scores, strict=True))
            shown.append(
                Shown(
                    image,
                    Path(picture.name).name,
                    guesses,
                    truth.get(picture.name),
                    found.unfamiliar,
                    (class_name(found.label), found.probability),
                    None if found.labels is None else found.applying,
                )
            )

    yield keep
    if shown:
        draw_predictions(path, shown, caption)
