"""`paddlecls infer`: a stream of pictures in, and any of several outputs out."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import tee
from pathlib import Path

import numpy as np

from paddlecls.cli import outputs
from paddlecls.cli.tables import say
from paddlecls.config import Config
from paddlecls.console import count, notice, progress
from paddlecls.data.decoding import Picture, is_picture_name
from paddlecls.data.memory import find_pictures, no_pictures
from paddlecls.data.readers.sources import read_source
from paddlecls.data.readers.trees import is_archive, walk
from paddlecls.deploy.sorting import copy_into_class_folder
from paddlecls.errors import InputError, PictureError
from paddlecls.files import numbered
from paddlecls.inference.io import load_model
from paddlecls.runs import Run


def infer(path: Path, recipe: Config, options: Namespace) -> int:
    """Classify what the command line names, and return the exit status."""
    paths = options.paths or ([recipe.data.source] if recipe.data.source else [])
    plot = options.plot or (
        options.explain and next(p for p in numbered(Path("explain.png"), True) if not p.exists())
    )
    outputs.check_files(options.csv, plot)
    truth: dict[str, str] = {}
    if paths:
        pictures, total = _outside(options.sort_into, paths, recipe.data.encoding), _count(paths)
    else:
        chosen, truth = _one_of_each_class(Run.holding(path))
        pictures, total = iter(chosen), len(chosen)
    model = load_model(path, recipe.device)
    model.backend.expect(total or 0)
    top_k = min(options.top_k or (5 if options.json else 3), len(model.classes))
    data = (
        ", ".join(paths[:3]) + " …" * (len(paths) > 3)
        if paths
        else "one evaluation picture a class"
    )
    caption = f"Model: {model.title}\nData: {data}"
    has_table = not (options.json or options.csv or options.sort_into)
    for line in caption.split("\n"):
        (say if has_table else notice)(line)

    done = failed = unfamiliar = 0
    with ExitStack() as stack:
        sinks = [stack.enter_context(outputs.json_array())] if options.json else []
        if has_table:
            sinks.append(lambda _, prediction: say(outputs.line(prediction, truth)))
        if options.csv:
            sinks.append(stack.enter_context(outputs.csv_file(options.csv, model, top_k)))
        if options.sort_into:
            sinks.append(
                lambda picture, prediction: copy_into_class_folder(
                    picture, prediction.label, options.sort_into
                )
            )
        if plot:
            sinks.append(
                stack.enter_context(outputs.plot_file(plot, model, truth, options.explain, caption))
            )
        to_predict, predicted = tee(pictures)
        with progress("Predicting", total) as advance:
            for result, picture in zip(model.stream(to_predict, top_k), predicted, strict=True):
                advance(1)
                if isinstance(result, PictureError):
                    notice(f"Unreadable: {result}")
                    failed += 1
                    continue
                done, unfamiliar = done + 1, unfamiliar + result.unfamiliar
                for sink in sinks:
                    sink(picture, result)
    written = [
        str(each) for each in (options.csv, options.sort_into, plot if done else None) if each
    ]
    if written or failed:
        notice(
            f"Classified {count(done, 'picture')} ({unfamiliar:,} unfamiliar)"
            + (f"; {failed:,} could not be read" if failed else "")
            + (f". Wrote {', '.join(written)}." if written else ".")
        )
    return 1 if failed else 0


def _count(paths: list[str]) -> int | None:
    total = 0
    for path in map(Path, paths):
        if is_archive(path):
            return None
        total += sum(map(is_picture_name, walk(path))) if path.is_dir() else 1
        if path.is_dir() and not total:
            raise no_pictures(path)
    return total


def _outside(destination: Path | None, paths: list[str], encoding: str | None) -> Iterator[Picture]:
    """Find the pictures, passing over the copies that this very command is making."""
    pictures = find_pictures(paths, encoding)
    if destination is None:
        return pictures
    destination = destination.resolve()
    if any(Path(path).resolve().is_relative_to(destination) for path in paths):
        raise InputError(
            f"--sort-into {destination} holds the pictures to be sorted. Name another folder."
        )
    return (each for each in pictures if not Path(each.name).resolve().is_relative_to(destination))


def _one_of_each_class(run: Run) -> tuple[list[Picture], dict[str, str]]:
    evaluation = run.evaluation()
    scored = evaluation.scored
    if evaluation.basis == "out-of-fold predictions":
        notice("These pictures also trained the model. Name others to see how it does on new ones.")
    truth = {
        scored.names[row]: scored.classes[scored.labels[row]]
        for row in np.unique(scored.labels, return_index=True)[1]
    }
    pictures = [Picture(name) for name in truth]
    if not all(Path(name).is_file() for name in truth):  # they lie in an archive or a data file
        found = {
            each.name: each for each in read_source(run.config.data).pictures if each.name in truth
        }
        pictures = [found.get(each.name, each) for each in pictures]
    return pictures, truth
