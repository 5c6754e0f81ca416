"""The Python API. The command line is words around these."""

import os
from functools import partial
from pathlib import Path
from typing import Any

from paddlecls.config import Config, load_recipe, recipe_name
from paddlecls.config.recipes import Overrides, parse_overrides
from paddlecls.console import notice
from paddlecls.data.audit import Audit, audit
from paddlecls.data.duplicates import find_copies
from paddlecls.data.imageset import split_named
from paddlecls.data.memory import IN_MEMORY
from paddlecls.data.readers.sources import read_source
from paddlecls.data.scan import name_unreadable, scan
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.io import load_model

PathLike = str | os.PathLike[str]


def train(
    source: Any = None,
    labels: Any = None,
    *,
    config: PathLike | None = None,
    overrides: Overrides = (),
    out: PathLike | None = None,
    resume: bool = False,
) -> Classifier:
    """Train a classifier, leaving a run in `out` or under runs/.

    `source` is a folder, archive, list or CSV; or pictures (paths, PIL pictures or arrays) with
    their `labels`; or a paddle.io.Dataset. `config` is a recipe's path or name, and `overrides`
    changes its keys, as in {"train.epochs": 5}.
    """
    from paddlecls.pipeline import run_training

    folder = None if out is None else Path(out)
    if resume and folder and config is None and (folder / "config.yaml").is_file():
        config = folder / "config.yaml"
    is_path = isinstance(source, str | os.PathLike)
    changes = parse_overrides(overrides)
    if source is not None:
        changes["data.source"] = source if is_path else IN_MEMORY
    recipe = load_recipe(config, changes)
    name = recipe_name(config) if config else _source_name(recipe)
    images = partial(read_source, recipe.data, None if is_path else source, labels)
    return run_training(images, _with_absolute_source(recipe), name, folder, resume)


def load(model: PathLike, device: str = "auto") -> Classifier:
    """Open a run's folder, the model.safetensors in it, or a Paddle or ONNX export."""
    return load_model(model, load_recipe(None, {"device": device}).device)


def check(source: Any, labels: Any = None, *, overrides: Overrides = ()) -> Audit:
    """Look for what is wrong with a set of pictures. Nothing is trained, fetched or changed."""
    images = read_source(load_recipe(None, overrides).data, source, labels, may_download=False)
    notice(images.describe())
    seen = scan(images)
    if not len(seen.images):
        name_unreadable(seen.unreadable, 0)
    return audit(seen, find_copies(seen.facts, seen.thumbnails))


def export(model: Classifier | PathLike, out: PathLike, format: str = "onnx") -> Path:
    """Write into the new folder `out` as 'paddle', 'onnx' or 'pdparams', and verify it."""
    from paddlecls.deploy.export import export_model

    return export_model(
        model if isinstance(model, Classifier) else load(model, "cpu"), format, Path(out)
    )


def _source_name(recipe: Config) -> str:
    source = recipe.data.source or "run"
    if source == IN_MEMORY:
        return "python"
    path = Path(os.path.abspath(source))
    name = path.name if path.is_dir() else path.name.partition(".")[0]
    return (
        name if split_named(name) is None else path.parent.name
    )  # photos/train is filed as photos


def _with_absolute_source(recipe: Config) -> Config:
    """A run's config.yaml must mean the same from any folder."""
    source = recipe.data.source
    if source is None or not os.path.exists(source):
        return recipe
    return recipe.model_copy(
        update={"data": recipe.data.model_copy(update={"source": os.path.abspath(source)})}
    )
