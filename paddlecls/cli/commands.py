"""What each command does. Results go to standard output, and all else to standard error."""

import json
from argparse import Namespace
from pathlib import Path

from paddlecls import api, registry
from paddlecls.cli import tables
from paddlecls.config import Config, load_recipe, recipe_name
from paddlecls.config.recipes import parse_overrides
from paddlecls.console import notice
from paddlecls.errors import InputError
from paddlecls.files import write_json
from paddlecls.inference.io import find_model
from paddlecls.runs import Run, check_vacant, results_folder

# These say how to read new pictures. Any other key given with -c picks among the recipe's runs.
_READING_KEYS = {
    "device",
    "data.source",
    "data.encoding",
    "data.label_column",
    "data.class_level",
    "data.group",
    "data.keep_together",
    "report.heat_maps",
}


def run_train(options: Namespace) -> None:
    """Train, and print the figures."""
    model = api.train(
        options.source,
        config=options.config,
        overrides=options.overrides,
        out=options.out,
        resume=options.resume,
    )
    folder = model.path.parent
    if (folder / "report.html").exists():
        tables.show_evaluation(model.evaluate())
        tables.say(f"Report    {folder / 'report.html'}")
    else:
        tables.say(f"Model     {model.title}")


def run_eval(options: Namespace) -> None:
    """Score a model, and write each picture's result."""
    path, recipe = _model_and_reading(options)
    source = options.source or recipe.data.source
    check_vacant(options.out)
    if source is None:
        run = Run.holding(path)
        evaluation, folder = run.evaluation(), run.folder
    else:
        from paddlecls.inference.evaluating import evaluate_source

        model = api.load(path, recipe.device)
        evaluated = evaluate_source(model, recipe.data, source)
        evaluation = evaluated.evaluation
    if source is not None or options.out:
        folder = results_folder(f"eval-{Path(evaluation.data).stem}", options.out)
        evaluation.scored.write_csv(folder / "predictions.csv", str(path))
        write_json(folder / "metrics.json", evaluation.as_dict())
    if options.report and source is not None:
        from paddlecls.report.describing import describe_evaluation

        describe_evaluation(folder, evaluated, model, recipe.report.heat_maps)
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

    path, recipe = _model_and_reading(options)
    return infer(path, recipe, options)


def run_check(options: Namespace) -> None:
    """Print what is wrong with a source."""
    audit = api.check(options.source, overrides=options.overrides)
    if options.json:
        print(json.dumps(audit.as_dict()))
    else:
        tables.show_audit(audit)


def run_export(options: Namespace) -> None:
    """Export a model."""
    tables.say(str(api.export(_model_and_reading(options)[0], options.out, options.format)))


def run_serve(options: Namespace) -> None:
    """Serve a model until interrupted."""
    path, recipe = _model_and_reading(options)
    try:
        from paddlecls.deploy.server import serve
    except ImportError as error:
        raise InputError(
            "The server needs an extra. In paddlecls's folder, run: pip install '.[serve]'"
        ) from error
    serve(api.load(path, recipe.device), options.host, options.port)


def run_weights(options: Namespace) -> None:
    """Gather pretrained weights in a folder."""
    from paddlecls.hub import gather_weights

    gather_weights(options.folder, options.names or registry.DEFAULT_WEIGHTS)
    tables.say(
        f"Copy {options.folder} to the other machine, and set PADDLECLS_WEIGHTS there to its path."
    )


def _model_and_reading(options: Namespace) -> tuple[Path, Config]:
    """Return the model that -m or -c names, and the options for reading new pictures."""
    overrides = parse_overrides(options.overrides)
    reading = load_recipe(
        None, {key: value for key, value in overrides.items() if key in _READING_KEYS}
    )
    picking = sorted(overrides.keys() - _READING_KEYS)
    if options.model:
        if picking:
            load_recipe("finetune", overrides)  # a misspelt key gets its own message
            raise InputError(
                f"-o {picking[0]} has no effect on a model that is already trained. Remove it."
            )
        return find_model(options.model), reading
    wanted = load_recipe(options.config, overrides).flattened()
    for run in Run.named(recipe_name(options.config)):
        if run.is_finished and all(
            run.config.flattened().get(key) == wanted.get(key) for key in picking
        ):
            return find_model(run.folder), reading
    with_keys = f" with that {', '.join(picking)}" if picking else ""
    raise InputError(
        f"{options.config} has no finished run{with_keys} here. Train it first: "
        f"paddlecls train -c {options.config}"
    )
