"""The Python API. The command line is words around these."""

import os
from pathlib import Path
from typing import Any

from paddlecls import distributed
from paddlecls.config import Config, load_recipe
from paddlecls.config.recipes import Overrides, naming_layer, parse_overrides
from paddlecls.console import notice
from paddlecls.data.audit import Audit, audit
from paddlecls.data.imageset import split_named
from paddlecls.data.memory import IN_MEMORY, read_memory
from paddlecls.data.readers.sources import read_source
from paddlecls.data.scanned import ScannedSet
from paddlecls.errors import InputError
from paddlecls.inference.classifier import Classifier
from paddlecls.runs import RunName, check_vacant

PathLike = str | os.PathLike[str]


def train(
    source: Any = None,
    labels: Any = None,
    *,
    config: PathLike | None = None,
    overrides: Overrides = (),
    out: PathLike | None = None,
    resume: bool = False,
    network: Any = None,
    groups: Any = None,
    bgr: bool = False,
) -> Classifier:
    """Train a classifier, and leave a run with its report.

    Args:
        source: A folder, archive, list or table, or a list of those; pictures, with their
            `labels`; or a paddle.io.Dataset of (picture, label).
        labels: One for each picture. None, NaN and -1 mean unlabelled. For several labels a
            picture, a list for each, or a 0/1 matrix.
        config: A recipe's path or name.
        overrides: Changes to its keys, as in `{"train.epochs": 5}`.
        out: The run's folder. Without it, a new one under runs/.
        resume: Whether to go on from the run's last checkpoint.
        network: Your own paddle.nn.Layer, which returns logits. A copy of it is trained.
        groups: For each of the pictures, the camera, patient or part that it belongs to.
        bgr: Whether arrays have blue first, as OpenCV's frames do.

    Returns:
        The saved model.

    Example:
        >>> model = paddlecls.train("photos/")
    """
    from paddlecls.training import trainer_for
    from paddlecls.training.resume import run_to_resume

    folder = None if out is None else Path(out)
    if resume and folder and config is None and (folder / "config.yaml").is_file():
        config = folder / "config.yaml"
    changes, paths = parse_overrides(overrides) | naming_layer(network), _paths(source, labels)
    if source is not None:
        changes["data.source"] = paths or IN_MEMORY
    recipe = load_recipe(config, changes)
    name = RunName.of_recipe(config) if config else RunName(_source_name(recipe))
    stored = _with_absolute_source(recipe)
    resumed = run_to_resume(name, folder, stored) if resume else None
    if not resumed and distributed.is_leader():
        check_vacant(folder, "Name a new folder, or add --resume to finish a run.")
    is_in_memory = source is not None and not paths
    if groups is not None and not is_in_memory:
        raise InputError("groups= goes with a list of pictures. For a source, set data.group.")
    given = (
        read_memory(source, labels, bgr=bgr, groups=groups, several=recipe.data.multi_label)
        if is_in_memory
        else None
    )
    images = read_source(recipe.data, given)
    notice(images.describe())
    trainer = trainer_for(stored, network)

    from paddlecls.pipeline import run_training

    return run_training(trainer, images, name, folder, resumed)


def load(model: PathLike, device: str = "auto") -> Classifier:
    """Open a saved model.

    Args:
        model: A run's folder, a .safetensors file, or a Paddle or ONNX export.
        device: `auto`, `cpu`, `gpu` or `gpu:N`. It holds for this model alone.

    Returns:
        The model.

    Example:
        >>> model = paddlecls.load("runs/photos")
    """
    return Classifier.load(model, device)


def check(source: Any, labels: Any = None, *, overrides: Overrides = ()) -> Audit:
    """Look for what is wrong with a set of pictures. Nothing is trained, fetched or changed.

    Args:
        source: Anything that `train` takes.
        labels: One for each picture, if `source` is a list of pictures.
        overrides: How to read the source, as in `{"data.label_column": "species"}`.

    Returns:
        The counts, and the files that are broken, copied or under two labels.

    Example:
        >>> paddlecls.check("photos/").label_conflicts
    """
    options = load_recipe(None, overrides).data
    images = read_source(options, _paths(source, labels) or source, labels, may_download=False)
    notice(images.describe())
    return audit(ScannedSet.of(images, options))


def export(model: Classifier | PathLike, out: PathLike, format: str = "onnx") -> Path:
    """Write a model for another runtime, and verify what was written.

    Args:
        model: A Classifier, or what `load` takes.
        out: A new folder.
        format: `onnx`, `paddle` or `pdparams`.

    Returns:
        The path to hand to `load`.

    Example:
        >>> paddlecls.export(model, "shipped/")
    """
    from paddlecls.deploy.export import export_model

    return export_model(model if isinstance(model, Classifier) else load(model), format, Path(out))


def _paths(source: Any, labels: Any) -> str | tuple[str, ...] | None:
    """Return the source as one path or several, unless it is pictures."""
    if isinstance(source, str | os.PathLike):
        if labels is not None:
            raise InputError(
                f"{source} gives its own labels. labels= goes with a list of pictures."
            )
        return os.fspath(source)
    is_list = labels is None and isinstance(source, list | tuple) and bool(source)
    if is_list and all(isinstance(each, str | os.PathLike) for each in source):
        return tuple(map(os.fspath, source)) if source[1:] else os.fspath(source[0])
    return None


def _source_name(recipe: Config) -> str:
    source = recipe.data.source or "run"
    if source == IN_MEMORY:
        return "python"
    path = Path(os.path.abspath(source if isinstance(source, str) else source[0]))
    name = path.name if path.is_dir() else path.name.partition(".")[0]
    return name if split_named(name) is None else path.parent.name  # photos/train is "photos"


def _with_absolute_source(recipe: Config) -> Config:
    """A run's config.yaml must mean the same from any folder."""

    def absolute(source: str) -> str:
        return os.path.abspath(source) if os.path.exists(source) else source

    given = recipe.data.source or ()
    source = absolute(given) if isinstance(given, str) else tuple(map(absolute, given)) or None
    return recipe.model_copy(update={"data": recipe.data.model_copy(update={"source": source})})
