"""What each command does. Results go to standard output, and all else to standard error."""

import json
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

from paddlecls import api, distributed, registry
from paddlecls.cli import tables
from paddlecls.config import READING_KEYS, Config, load_recipe
from paddlecls.config.recipes import parse_overrides
from paddlecls.console import notice
from paddlecls.errors import InputError
from paddlecls.files import write_json
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.io import find_model
from paddlecls.runs import Run, RunName, check_vacant, results_folder

warnings.filterwarnings("ignore", module=r"PIL\.")  # of malformed EXIF, which does no harm

# What -c does not take from its run. As for the group,
# Classifier.read tries that for any run, and says so if it does not fit.
_NOT_INHERITED = {"device", "data.source", "data.group", "decision.threshold"}


def run_train(options: Namespace) -> None:
    """Train, and print the figures."""
    overrides = parse_overrides(options.overrides)
    if options.sources:
        overrides["data.source"] = options.sources if options.sources[1:] else options.sources[0]
    model = api.train(
        config=options.config, overrides=overrides, out=options.out, resume=options.resume
    )
    if not (model.path and distributed.is_leader()):
        return
    if (report := model.path.with_name("report.html")).exists():
        tables.show_evaluation(model.evaluate())
        tables.say(f"Report    {report}")
    else:
        tables.say(f"Model     {model.title}")


def run_eval(options: Namespace) -> None:
    """Score a model, and write each picture's result."""
    path, reading = _model_and_reading(options)
    recipe = load_recipe(None, reading)
    source = options.source or recipe.data.source
    if source is not None or options.out:
        check_vacant(options.out)
    if source is None:
        run = Run.holding(path)
        folder = run.folder
        evaluation = (
            _load(path, recipe).evaluate() if recipe.decision.threshold else run.evaluation()
        )
    else:
        model = _load(path, recipe)
        data = model.read(source, overrides=reading)
        evaluation, sample = model.score(data)
    if source is not None or options.out or recipe.decision.threshold:
        folder = results_folder(f"eval-{Path(evaluation.data).stem}", options.out)
        evaluation.predictions.write_csv(folder / "predictions.csv", str(path))
        write_json(folder / "metrics.json", evaluation.as_dict())
    if options.report and source is not None:
        from paddlecls.report.findings import Findings
        from paddlecls.report.page import write_report

        about = {"data": data, "sample": sample, "wants_heat_maps": recipe.report.heat_maps}
        write_report(folder, Findings(model=model, evaluation=evaluation, **about))  # type: ignore[arg-type]
    if options.json:
        print(json.dumps(evaluation.as_dict()))
    else:
        if options.list:
            tables.show_pictures(evaluation)
        tables.show_evaluation(evaluation)
    notice(f"Each picture's true and predicted class: {folder / 'predictions.csv'}")
    if options.report:
        notice(f"Report: {(path.parent if source is None else folder) / 'report.html'}")


def run_infer(options: Namespace) -> int:
    """Classify pictures. The status is 1 if any could not be read."""
    from paddlecls.cli.infer import infer

    if options.classes:
        from paddlecls.inference.names import classifier_from_names

        recipe = load_recipe(None, options.overrides)
        if not options.paths:
            raise InputError("--classes needs pictures. Name their folder too.")
        return infer(
            lambda: classifier_from_names(options.classes, recipe.device), None, recipe, options
        )
    path, reading = _model_and_reading(options)
    recipe = load_recipe(None, reading)
    return infer(lambda: _load(path, recipe), path, recipe, options)


def run_label(options: Namespace) -> None:
    """Serve the labelling page until interrupted."""
    from paddlecls.cli.label import label

    label(options)


def run_compare(options: Namespace) -> None:
    """Compare models."""
    from paddlecls.cli.compare import compare

    compare(options)


def run_shrink(options: Namespace) -> None:
    """Teach a small model."""
    from paddlecls.cli.shrink import shrink

    path, reading = _model_and_reading(options)
    shrink(path, load_recipe(None, reading), options)


def run_check(options: Namespace) -> None:
    """Print what is wrong with a source."""
    audit = api.check(tuple(options.sources), overrides=options.overrides)
    if options.json:
        print(json.dumps(audit.as_dict()))
    else:
        tables.show_audit(audit)


def run_export(options: Namespace) -> None:
    """Export a model."""
    path, reading = _model_and_reading(options)
    model = _load(path, load_recipe(None, reading))
    tables.say(str(api.export(model, options.out, options.format)))


def run_serve(options: Namespace) -> None:
    """Serve a model until interrupted."""
    from paddlecls.deploy.server import serve

    path, reading = _model_and_reading(options)
    serve(_load(path, load_recipe(None, reading)), options.host, options.port)


def run_weights(options: Namespace) -> None:
    """Gather pretrained weights in a folder."""
    from paddlecls.hub import gather, gather_weights
    from paddlecls.inference.names import TEXT_FILES

    names = options.names or registry.DEFAULT_WEIGHTS
    gather_weights(options.folder, [name for name in names if name != "text"])
    for published in TEXT_FILES if "text" in names else ():
        gather(options.folder, published)
    tables.say(
        f"Copy {options.folder} to the other machine, and set PADDLECLS_WEIGHTS there to its path."
    )


def _load(path: Path, recipe: Config) -> Classifier:
    return api.load(path, recipe.device).with_thresholds(recipe.decision.threshold)


def _model_and_reading(options: Namespace) -> tuple[Path, dict[str, Any]]:
    """Return the model that -m or -c names, and the keys for reading new pictures."""
    overrides = parse_overrides(options.overrides)
    reading = {k: v for k, v in overrides.items() if ".".join(k.split(".")[:2]) in READING_KEYS}
    # Any other key given with -c picks among the recipe's runs.
    picking = sorted(overrides.keys() - reading.keys())
    if options.model:
        if picking:
            load_recipe("finetune", overrides)  # a misspelt key gets its own message
            raise InputError(
                f"-o {picking[0]} has no effect on a model that is already trained. Remove it."
            )
        return find_model(options.model), reading
    wanted = load_recipe(options.config, overrides).flattened()
    for run in Run.named(RunName.of_recipe(options.config)):
        had = run.config.flattened() if run.is_finished else None
        if had and all(had.get(key) == wanted.get(key) for key in picking):
            inherited = {k: had[k] for k in {*READING_KEYS} - _NOT_INHERITED if had[k] is not None}
            return find_model(run.folder), inherited | reading
    with_keys = f" with that {', '.join(picking)}" if picking else ""
    raise InputError(
        f"{options.config} has no finished run{with_keys} here. Train it first: "
        f"paddlecls train -c {options.config}"
    )
