"""Finding the run to resume or lengthen, and refusing if it would no longer be the same run."""

import shutil
from itertools import islice, takewhile
from pathlib import Path

from paddlecls.arrays import read_arrays
from paddlecls.config import Config
from paddlecls.console import notice
from paddlecls.data.scanned import ScannedSet
from paddlecls.errors import InputError, some
from paddlecls.files import atomically, new_folder, numbered
from paddlecls.runs import Run, RunName

CHECKPOINT_FILE = "checkpoint.safetensors"

_FREE_TO_CHANGE = {
    "device",
    "data.source",
    "train.log_every",
    "train.checkpoint_every",
    "report.heat_maps",
}


def run_to_resume(name: RunName, out: Path | None, config: Config) -> Run | None:
    """Return `out`, or the newest fitting run of that name; none if it never began."""
    runs = [run for run in ([Run(out)] if out else Run.named(name)) if run.about]
    started = [run for run in runs if (run.folder / "config.yaml").is_file()]
    if not started:
        notice("There is no run to resume, so this one starts from the beginning.")
        return None
    run = min(started, key=lambda each: (each.is_finished, bool(changed_keys(each.config, config))))
    if changes := changed_keys(run.config, config):
        if shorter := [each for each in started if wants_more_epochs(each, config)]:
            return _furthest(shorter[0], _siblings(out) if out else started, config)
        raise InputError(
            f"The recipe has changed since {run.folder} began: {some(changes, 6)}. Undo that, "
            "or leave out --resume."
        )
    return run


def wants_more_epochs(run: Run, config: Config) -> bool:
    """Tell whether `config` is a finished run's recipe but for a larger train.epochs."""
    before = run.config
    as_long = before.model_copy(
        update={"train": before.train.model_copy(update={"epochs": config.train.epochs})}
    )
    is_longer = config.train.epochs > before.train.epochs
    return run.is_finished and is_longer and not changed_keys(as_long, config)


def check_can_go_on(run: Run) -> None:
    """Refuse a finished run to which more epochs can't be added."""
    anew = f"To start from its weights, leave out --resume and add -o model.weights={run.folder}"
    if not (checkpoint := run.folder / CHECKPOINT_FILE).is_file():
        raise InputError(f"{run.folder} has no {CHECKPOINT_FILE} to go on from. {anew}")
    if (done := len(read_arrays(checkpoint, "scaler.")[1]["history"])) < run.config.train.epochs:
        raise InputError(f"train.patience ended {run.folder} after epoch {done}. {anew}")


def follow_on(run: Run, config: Config, beside: bool) -> Run:
    """Start a new run from a finished one's checkpoint, beside it or else under runs/."""
    name = RunName(run.about["name"], run.about.get("recipe"))
    folder = new_folder(run.folder.resolve()) if beside else None
    longer = Run.create(name, folder, config, run.about["data"])
    with atomically(longer.folder / CHECKPOINT_FILE) as partial:
        shutil.copyfile(run.folder / CHECKPOINT_FILE, partial)
    notice(f"Going on from {run.folder}, which stays as it is.")
    return longer


def _furthest(run: Run, others: list[Run], config: Config) -> Run:
    """The same command, given again, must find the longer run that it began."""
    same = [
        each
        for each in others
        if each.about.get("data") == run.about["data"] and not changed_keys(each.config, config)
    ]
    return min(same, key=lambda each: each.is_finished, default=run)


def _siblings(out: Path) -> list[Run]:
    folders = takewhile(Path.exists, islice(numbered(out.resolve()), 1, None))
    return [Run(folder) for folder in folders if (folder / "config.yaml").is_file()]


def changed_keys(before: Config, now: Config) -> list[str]:
    """Describe each key that differs, of those that shape the result."""
    old, new = before.flattened(), now.flattened()
    return [
        f"{key} was {old[key]} and is {new[key]}"
        for key in old
        if old[key] != new[key] and key not in _FREE_TO_CHANGE
    ]


def check_same_data(run: Run, data: ScannedSet) -> None:
    """Refuse to go on with other pictures, labels or splits."""
    if run.about["data"] == data.digest:
        return
    listed: dict[str, str] = {}
    for path in (run.folder / name for name in ("train.txt", "eval.txt", "test.txt")):
        lines = (
            path.read_bytes().decode("utf-8", "surrogateescape").splitlines()
            if path.exists()
            else []
        )
        listed |= dict(line.rpartition("\t")[::2] for line in lines)
    now = dict(zip(data.images.names, map(str, data.images.labels), strict=True))
    kinds = {
        "added": now.keys() - listed.keys(),
        "removed": listed.keys() - now.keys(),
        "relabelled": {name for name in now.keys() & listed.keys() if now[name] != listed[name]},
    }
    changes = "; ".join(
        f"{kind} {some(sorted(names), 2)}" for kind, names in kinds.items() if names
    )
    raise InputError(
        f"The data has changed since {run.folder} began: "
        f"{changes or 'the content of a picture, or the split'}. "
        "Undo that, or leave out --resume."
    )
