"""A record of every change to the labels, kept in the cache.

With it a change can be undone, waits while labels.csv cannot be written, and comes back when a
spreadsheet that was open meanwhile saves its older copy.
"""

import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from paddlecls.files import write_text


class Answer(NamedTuple):
    """What a person said of a photo."""

    labels: tuple[str, ...] | None = None  # none while it is unlabelled
    is_left_out: bool = False
    is_audit: bool = False


class Settings(BaseModel):
    """What labels.csv has no place for."""

    model_config = ConfigDict(frozen=True)

    classes: list[str] = []  # in the order of their keys, with those that have no photo yet
    renamed: dict[str, str] = {}  # so that a model's classes and --classes follow
    several: bool = False
    uses_names: bool = False
    audited: str = ""  # which photos there were at the last audit


class Change(NamedTuple):
    """One photo's answer, before and after."""

    name: str
    size: int
    before: Answer
    after: Answer


class Step(BaseModel):
    """One thing that a person did."""

    number: int
    changes: list[Change] = []
    settings_before: Settings
    settings: Settings


def read_steps(path: Path) -> list[Step]:
    """Return the steps in order."""
    steps = []
    with suppress(FileNotFoundError):
        for line in path.read_bytes().splitlines():
            with suppress(ValueError):  # a kill or a full disk cut it short
                steps.append(Step.model_validate(json.loads(line)))
    return steps


def append_step(path: Path, step: Step) -> None:
    """Add a step, which is on disk when this returns."""
    with path.open("ab") as file:
        file.write(b"\n" + json.dumps(step.model_dump()).encode())
        file.flush()
        os.fsync(file.fileno())


def restart(path: Path, last: Step) -> None:
    """Forget all but the settings."""
    kept = Step(number=last.number, settings_before=last.settings, settings=last.settings)
    write_text(path, json.dumps(kept.model_dump()))
