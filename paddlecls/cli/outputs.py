"""The forms in which `paddlecls infer` hands out its predictions."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from paddlecls.data.decoding import Picture
from paddlecls.data.readers.trees import RUN_MARK
from paddlecls.errors import InputError
from paddlecls.files import spreadsheet
from paddlecls.inference.classifier import Classifier, Prediction

Sink = Callable[[Picture, Prediction], None]
_MOST_PLOTTED = 24
_CSV_COLUMNS = ("file_name", "label", "probability", "unfamiliar")


def check_files(csv: Path | None, plot: Path | None) -> None:
    """Refuse, before any work, a file that cannot or must not be written."""
    if plot and plot.suffix.lower() not in (".png", ".jpg", ".jpeg", ".pdf", ".svg"):
        raise InputError(f"--plot {plot}: name a .png, .jpg, .pdf or .svg file.")
    _check_replaceable(csv, ",".join(_CSV_COLUMNS).encode())
    _check_replaceable(plot, b"Software\0paddlecls")


def _check_replaceable(path: Path | None, signature: bytes) -> None:
    """Only this command's own earlier output is ever replaced: never a photo, nor a run's file."""
    if not path:
        return
    if path.exists():
        with path.open("rb") as file:
            start = file.read(256)
        if (start and signature not in start) or (
            path.parent.name == "plots" and (path.parent.parent / RUN_MARK).exists()
        ):
            raise InputError(
                f"{path} already exists, and is not something that infer wrote. Name a new file."
            )
    path.parent.mkdir(parents=True, exist_ok=True)


def line(prediction: Prediction, truth: dict[str, str]) -> str:
    """Describe one prediction for the terminal."""
    others = (
        f"{n} {s:.1%}"
        for n, s in zip(prediction.label_names, prediction.scores, strict=True)
        if n != prediction.label
    )
    parts = [
        prediction.file_name,
        f"{prediction.label} {prediction.probability:.1%}" + " unfamiliar" * prediction.unfamiliar,
    ]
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
    with spreadsheet(path, [*_CSV_COLUMNS, *ranks, "model"]) as write_row:

        def write(_: Picture, found: Prediction) -> None:
            guesses = [
                cell
                for n, s in zip(found.label_names, found.scores, strict=True)
                for cell in (n, f"{s:.6f}")
            ]
            write_row(
                [
                    found.file_name,
                    found.label,
                    f"{found.probability:.6f}",
                    found.unfamiliar,
                    *guesses,
                    str(model.path),
                ]
            )

        yield write


@contextmanager
def plot_file(
    path: Path, model: Classifier, truth: dict[str, str], explain: bool, caption: str
) -> Iterator[Sink]:
    """Draw the first pictures beside their probabilities, or as heat maps."""
    from paddlecls.inference.explain import heat_map
    from paddlecls.report.galleries import SIDE, Shown, draw_predictions, thumbnail

    shown: list[Shown] = []

    def keep(picture: Picture, found: Prediction) -> None:
        if len(shown) < _MOST_PLOTTED:
            image = heat_map(model, picture, SIDE) if explain else thumbnail(picture)
            guesses = list(zip(found.label_names, found.scores, strict=True))
            shown.append(
                Shown(
                    image,
                    Path(picture.name).name,
                    guesses,
                    truth.get(picture.name),
                    found.unfamiliar,
                )
            )

    yield keep
    if shown:
        draw_predictions(path, shown, caption)
