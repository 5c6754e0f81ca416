"""A small, quick model, taught by a large one."""

import os
from pathlib import Path
from typing import Any

from paddlecls.config import READING_KEYS, load_recipe
from paddlecls.config.recipes import Overrides, parse_overrides
from paddlecls.console import warn
from paddlecls.data.memory import find_pictures
from paddlecls.errors import InputError, some
from paddlecls.inference.classifier import Classifier
from paddlecls.runs import Run, check_vacant
from paddlecls.runtime import start_paddle
from paddlecls.tasks import Task


def shrink(
    model: Classifier | str | os.PathLike[str],
    photos: Any = (),
    *,
    ms: float | None = None,
    out: str | os.PathLike[str] | None = None,
    overrides: Overrides = (),
) -> Classifier:
    """Teach a small, quick model from a large one, and leave it as a run.

    Args:
        model: The large model, or its run's folder. The run's labelled pictures are read again.
        photos: More pictures to learn from, which need no labels: anything that `predict` takes.
        ms: The most milliseconds that one picture may take on this machine. Without it, the small
            model is made at least ten times as quick as the large one, if it can be.
        out: The new run's folder. Without it, one under runs/.
        overrides: The device, and where and how to read the labelled pictures, as in
            `{"data.source": "moved/photos"}`.

    Returns:
        The small model. Its run's metrics.json says, under "shrink", what was lost and gained.

    Example:
        >>> small = paddlecls.shrink("runs/photos", "unlabelled/", ms=10)
    """
    if ms is not None and not 0 < ms < float("inf"):
        raise InputError(f"--ms is {ms:g}. Give the milliseconds that a picture may take, above 0.")
    keys, folder = parse_overrides(overrides), None if out is None else Path(out)
    for key in (key for key in keys if not key.startswith(READING_KEYS)):
        raise InputError(f"{key} has no effect on shrink, which takes {', '.join(READING_KEYS)}.")
    check_vacant(folder)
    device = load_recipe(None, keys).device
    teacher = model if isinstance(model, Classifier) else Classifier.load(model, device)
    if not (run := Run.around(teacher.path)):
        raise InputError(
            f"{teacher.path or 'The model'} is not in a finished run's folder, so its labelled "
            "pictures are not known. Give the run."
        )
    if type(teacher.card.task) is not Task:
        raise InputError(
            f"{run.folder} gives several labels a picture, and shrink takes models of one class a "
            "picture. Train with -o model.name=mobilenet_v3 instead."
        )
    own = {"device": device, "decision.threshold": {}}
    recipe = load_recipe(run.folder / "config.yaml", own | keys)
    if dropped := run.config.decision.threshold.keys() - recipe.decision.threshold.keys():
        warn(
            f"The threshold set by hand for {some(sorted(dropped))} suits the large model alone, "
            "and is left out. Set one anew with -o decision.threshold."
        )
    unlabelled = list(find_pictures(photos, recipe.data.encoding))
    if absent := [
        each.name for each in unlabelled if not (each.fetch or os.path.exists(each.name))
    ]:
        raise InputError(f"{some(absent)} does not exist. Give pictures, folders or archives.")
    start_paddle()
    from paddlecls.shrinking.distillation import distil

    return distil(teacher, run, recipe, unlabelled, ms, folder)
