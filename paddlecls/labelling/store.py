"""Keeping the labels safe, whoever else writes labels.csv and whenever this process dies."""

import errno
import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_documents_path

from paddlecls.console import count, notice, warn
from paddlecls.errors import InputError, some
from paddlecls.files import cache_folder, draft_of, safe_name, short_digest
from paddlecls.labelling.journal import (
    Answer,
    Change,
    Settings,
    Step,
    append_step,
    read_steps,
    restart,
)
from paddlecls.labelling.photos import Photos
from paddlecls.labelling.table import Guess, Table

FILE_NAME = "labels.csv"
_ABANDONED_SECONDS = 60


def elsewhere() -> Path:
    """Return the folder for what cannot, or must not, be written among the photos."""
    return user_documents_path() / "paddlecls"


class Store:
    """The answers and settings. Call `sync` before reading them, and change them inside `editing`.

    Attributes:
        version: It rises whenever they change.
        problem: Why labels.csv is behind, if it is. The journal then holds the rest.
    """

    def __init__(self, photos: Photos, path: str | os.PathLike[str] | None) -> None:
        self._photos = photos
        self.path = Path(os.path.abspath(os.path.expanduser(path))) if path else _usual_path(photos)
        if self.path.suffix.lower() != ".csv" or self.path.is_dir():
            raise InputError(f"{self.path} cannot hold the labels. Name a file that ends in .csv.")
        if not self.path.parent.is_dir():
            raise InputError(f"{self.path.parent} does not exist. Make it, or name another file.")
        self.path = self.path.resolve() if self.path.is_symlink() else self.path
        name = hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()[:24]
        self._journal = cache_folder("labels") / f"{name}.jsonl"
        self._lock = FileLock(self._journal.with_suffix(".lock"))
        self.table, self.settings, self.version, self.problem = Table(photos), Settings(), 0, ""
        self.is_behind = self._is_unreadable = False
        self._steps: list[Step] = []
        self._seen: tuple[object, object] = (None, None)  # the stamps of the file and the journal
        with self._lock:
            if not self.path.exists() and (steps := read_steps(self._journal)):
                restart(self._journal, steps[-1])  # whoever deleted the file wants a fresh start
            on_card = photos.root / FILE_NAME
            self._load(on_card if not (path or self.path.exists()) else self.path)
            self._tidy()
        if changed := [photos.names[row] for row in self.table.former if row not in self.answers]:
            warn(
                f"{count(len(changed), 'photo')} changed after being labelled: {some(changed)}. "
                "The old labels are kept in former_label, and offered for review."
            )

    @property
    def answers(self) -> dict[int, Answer]:
        """What a person said, for each photo that has an answer."""
        return self.table.answers

    @property
    def several(self) -> bool:
        """Whether a photo may have several labels."""
        given = (each.labels for each in self.answers.values() if each.labels is not None)
        return self.settings.several or any(len(labels) != 1 for labels in given)

    def sync(self) -> None:
        """Take in what a spreadsheet or another process wrote."""
        if self._stamps() != self._seen and self.path.exists():
            with self._lock:
                try:
                    self._load(self.path)
                except (InputError, OSError) as error:
                    self.problem, self._is_unreadable = str(error), True

    @contextmanager
    def editing(self) -> Iterator[None]:
        """Keep other processes out, and start from the newest labels."""
        with self._lock:
            self.sync()
            yield

    def step(self, number: int) -> Step | None:
        """Return an earlier step."""
        return next((step for step in self._steps if step.number == number), None)

    def commit(
        self,
        answers: Mapping[int, Answer],
        settings: Settings,
        guesses: Callable[[], Iterable[Guess]],
    ) -> int:
        """Make a change and return its number. It is on disk, or else this raises InputError."""
        table, photos, numbers = self.table, self._photos, dict(self.table.numbers)
        number = 1 + max([0, *numbers.values(), *(step.number for step in self._steps[-1:])])
        before = {row: table.answers.get(row, Answer()) for row in answers}
        changes = [Change(photos.names[r], photos.sizes[r], before[r], answers[r]) for r in answers]
        step = Step(
            number=number, changes=changes, settings_before=self.settings, settings=settings
        )
        self._set(answers, settings)
        table.numbers |= dict.fromkeys(answers, number)
        is_saved = bool(answers) and self.save(guesses)
        try:
            if answers and not (is_saved or self._seen[0]):  # a journal counts only beside a file
                raise OSError
            append_step(self._journal, step)
        except OSError as error:
            if not is_saved:
                self._set(before, step.settings_before)
                table.numbers = numbers
                problem = self.problem or f"{self._journal} cannot be written. Is the disk full?"
                raise InputError(f"That was not saved. {problem}") from error
        self._steps.append(step)
        self._seen = self._seen[0], self._stamps()[1]
        return number

    def save(self, guesses: Callable[[], Iterable[Guess]]) -> bool:
        """Write labels.csv, inside `editing`. Tell whether that worked."""
        self.is_behind = True
        if self._is_unreadable and self.path.exists():  # it may hold the user's edits
            return False
        try:
            found = guesses()
            if self._stamps()[0] not in (self._seen[0], None):  # saved by another just now
                return False
            self.table.write(self.path, found, self.several)
        except OSError as error:
            self.problem = (
                f"{self.path} cannot be written ({error.strerror or error}). "
                "Close it in Excel, or make room on the disk."
            )
            return False
        self._seen = self._stamps()[0], self._seen[1]
        self.problem, self.is_behind, self._is_unreadable = "", False, False
        return True

    def _set(self, answers: Mapping[int, Answer], settings: Settings) -> None:
        merged = self.table.answers | dict(answers)
        self.table.answers = {row: each for row, each in merged.items() if each != Answer()}
        self.settings = settings
        self.version += 1

    def _load(self, path: Path) -> None:
        stamps, steps = self._stamps(), read_steps(self._journal)
        settings = steps[-1].settings if steps else self.settings
        if path.exists():
            self.table = Table.read(path, self._photos, settings.classes, settings.renamed)
        self._seen, self._steps, self.problem, self._is_unreadable = stamps, steps, "", False
        self._set(self._missed(), settings)

    def _missed(self) -> dict[int, Answer]:
        """Return the journal's answers that are newer than the file's lines."""
        table, photos = self.table, self._photos
        in_file, missed = dict(table.numbers), {}
        started_from: dict[int, Answer] = {}
        for step in self._steps:
            for name, size, before, after in step.changes:
                row = photos.rows.get(name, -1)
                if row >= 0 and size == photos.sizes[row] and step.number > in_file.get(row, 0):
                    started_from.setdefault(row, before)
                    missed[row], table.numbers[row] = after, step.number
        self.is_behind = bool(missed)
        for row in list(missed):
            found = table.answers.get(row, Answer())
            if found[:2] not in (started_from[row][:2], missed[row][:2]):
                warn(f"{photos.names[row]} was labelled here and in {self.path.name}, which wins.")
                del missed[row]
        if missed:
            notice(f"Putting back {count(len(missed), 'answer')} that {self.path} lacked.")
        return missed

    def _stamps(self) -> tuple[object, object]:
        def stamp(path: Path) -> object:
            with suppress(OSError):
                status = path.stat()
                return status.st_mtime_ns, status.st_size
            return None

        return stamp(self.path), stamp(self._journal)

    def _tidy(self) -> None:
        """Remove the draft that a killed process left."""
        for draft in self.path.parent.glob("." + "[0-9a-f]" * 12 + ".partial"):
            with suppress(OSError):
                if time.time() - draft.stat().st_mtime > _ABANDONED_SECONDS:
                    draft.unlink()


def _usual_path(photos: Photos) -> Path:
    own, root = photos.root / FILE_NAME, photos.root
    other = elsewhere() / f"labels-{safe_name(root.name)[:80]}-{short_digest(str(root))}.csv"
    if _is_read_only(own):
        other.parent.mkdir(parents=True, exist_ok=True)
        notice(f"{root} is read-only, so the labels go to {other}.")
        return other
    if other.exists() and own.exists():
        warn(f"Not used: {other}, from when {root} was read-only. --labels can name it.")
    return other if other.exists() and not own.exists() else own


def _is_read_only(path: Path) -> bool:
    """Only trying tells: Windows calls every folder writable."""
    try:
        with draft_of(path) as draft:
            draft.touch()
    except OSError as error:
        return error.errno in (errno.EROFS, errno.EACCES, errno.EPERM)
    return False
