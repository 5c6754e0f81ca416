"""Finding the run to resume, and refusing if it would no longer be the same run."""

from pathlib import Path

from paddlecls.config import Config
from paddlecls.console import notice
from paddlecls.data.scanned import ScannedSet
from paddlecls.errors import InputError, some
from paddlecls.runs import Run, RunName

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
        raise InputError(
            f"The recipe has changed since {run.folder} began: {some(changes, 6)}. Undo that, "
            "or leave out --resume."
        )
    return run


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
