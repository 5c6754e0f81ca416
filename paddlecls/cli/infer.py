"""`paddlecls infer`: a stream of pictures in, and any of several outputs out."""

import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import tee
from pathlib import Path

import numpy as np

from paddlecls.cli import outputs
from paddlecls.cli.inputs import Inputs
from paddlecls.cli.tables import say
from paddlecls.config import Config
from paddlecls.console import count, notice, progress, warn
from paddlecls.data.decoding import Picture
from paddlecls.data.readers.sources import read_source
from paddlecls.deploy.sorting import Sorter
from paddlecls.errors import InputError, PictureError
from paddlecls.evaluation.predictions import Origin
from paddlecls.files import numbered
from paddlecls.inference.classifier import Classifier, Prediction
from paddlecls.runs import Run

Result = tuple[Prediction | PictureError, Picture]


def infer(
    load: Callable[[], Classifier], path: Path | None, recipe: Config, options: Namespace
) -> int:
    """Classify what the command line names, and return the exit status."""
    paths = options.paths or ([recipe.data.source] if recipe.data.source else [])
    plot = options.plot or (
        options.explain and next(p for p in numbered(Path("explain.png"), True) if not p.exists())
    )
    _check_apart(options.sort_into, paths)
    csv_file, plot_file = outputs.checked_files(options.csv, plot or None)
    inputs = Inputs(
        paths, recipe.data.encoding, filter(None, (options.sort_into, options.csv, plot))
    )
    truth: dict[str, str] = {}
    pictures: Iterable[Picture]
    if paths:
        pictures, total = inputs, inputs.count()
    else:
        chosen, truth = _one_of_each_class(Run.holding(path))
        pictures, total = chosen, len(chosen)
    model = load()
    sorter = Sorter(options.sort_into, model.card.classes) if options.sort_into else None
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

    done = failed = unfamiliar = unsure = 0
    with ExitStack() as stack:
        sinks = [stack.enter_context(outputs.json_array())] if options.json else []
        if has_table:
            sinks.append(lambda _, prediction: say(outputs.line(prediction, truth)))
        if plot_file:
            draft = stack.enter_context(plot_file.draft())
            plotting = outputs.plot_file(draft, model, truth, options.explain, caption)
            sinks.append(stack.enter_context(plotting))
        if csv_file:  # entered last, it is finished first, and so outlives a plot that fails
            draft = stack.enter_context(csv_file.draft())
            sinks.append(stack.enter_context(outputs.csv_file(draft, model, top_k)))
        if sorter:
            sinks.append(lambda picture, prediction: sorter.sort(picture, prediction))
        to_predict, predicted = tee(pictures)
        results = zip(model.stream(to_predict, top_k), predicted, strict=True)
        for result, picture in _in_order(
            results, total, options.least_sure_first, has_table or options.json
        ):
            if isinstance(result, PictureError):
                warn(f"Unreadable: {result}")
                failed += 1
                continue
            done, unfamiliar, unsure = (
                done + 1,
                unfamiliar + result.unfamiliar,
                unsure + result.unsure,
            )
            for sink in sinks:
                sink(picture, result)
    inputs.tell_skipped()
    if sorter:
        sorter.tell_stale()
    failed += inputs.unread_archives
    written = [str(each.written) for each in (csv_file, plot_file) if each and each.written]
    written += [str(options.sort_into)] if sorter and done else []
    if written or failed:
        notice(
            f"Classified {count(done, 'picture')} ({unfamiliar:,} unfamiliar, {unsure:,} unsure)"
            + (f"; {failed:,} could not be read" if failed else "")
            + (f". Wrote {', '.join(written)}." if written else ".")
        )
    return 1 if failed else 0


def _in_order(
    results: Iterable[Result], total: int | None, least_sure_first: bool, is_printed: bool
) -> Iterator[Result]:
    def counted() -> Iterator[Result]:
        with progress("Predicting", total) as advance:
            for result in results:
                advance(1)
                yield result

    if least_sure_first:
        return iter(sorted(counted(), key=lambda each: getattr(each[0], "confidence", 0)))
    # Lines that scroll by would tear the bar.
    return iter(results) if is_printed and sys.stdout.isatty() else counted()


def _check_apart(destination: Path | None, paths: list[str]) -> None:
    if destination and any(
        Path(os.path.realpath(path)).is_relative_to(os.path.realpath(destination)) for path in paths
    ):
        raise InputError(
            f"--sort-into {destination} holds the pictures to be sorted. Name another folder."
        )


def _one_of_each_class(run: Run) -> tuple[list[Picture], dict[str, str]]:
    evaluation = run.evaluation()
    predictions = evaluation.predictions
    if predictions.origin is Origin.OUT_OF_FOLD:
        notice("These pictures also trained the model. Name others to see how it does on new ones.")
    truth = {
        predictions.names[row]: predictions.named(predictions.labels[row])
        for row in np.unique(predictions.labels, axis=0, return_index=True)[1][
            : len(predictions.classes)
        ]
    }
    pictures = [Picture(name) for name in truth]
    if not all(Path(name).is_file() for name in truth):  # they lie in an archive or a data file
        found = {
            each.name: each for each in read_source(run.config.data).pictures if each.name in truth
        }
        pictures = [found.get(each.name, each) for each in pictures]
    return pictures, truth
