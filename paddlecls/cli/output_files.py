"""Files that a command writes by name: checked before the work, and never over a user's edits."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from paddlecls.console import warn
from paddlecls.errors import InputError
from paddlecls.files import cache_folder, claim, draft_of, file_digest, numbered, write_text

_LONGEST_NAME = 255


class OutputFile:
    """Replaces only what it wrote itself at this very path, and only while that is unchanged."""

    def __init__(self, option: str, path: Path) -> None:
        self.path = path
        self.written: Path | None = None
        self._real = Path(os.path.realpath(path))  # a link keeps pointing at the results
        try:
            if len(path.name) > _LONGEST_NAME:  # Windows would only say that it is not found
                raise OSError("its name is too long")
            if not self._is_replaceable():
                raise InputError(
                    f"{option} {path} already exists, and is not an untouched result of infer. "
                    "Name a new file, or delete that one."
                )
            self._real.parent.mkdir(parents=True, exist_ok=True)
            with draft_of(self._real) as trial:
                trial.touch()
            with suppress(FileNotFoundError):
                self._real.open("r+b").close()  # Excel's lock shows here
        except OSError as error:
            raise InputError(
                f"{option} {path} cannot be written ({error.strerror or error}). "
                "Close any program that has it open, or name another file."
            ) from error

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield a path to write. What is written there gets the file's name, or else a free one."""
        with draft_of(self._real, self.path.suffix) as draft:
            yield draft
            if draft.exists():
                digest = file_digest(draft, "sha256")
                self.written = self._deliver(draft)
                # Without this record, the file is merely never replaced.
                with suppress(OSError):
                    write_text(_record(self.written), digest)

    def _deliver(self, draft: Path) -> Path:
        try:
            if self._is_replaceable():
                draft.replace(self._real)
                return self.path
            cause = "was changed meanwhile"
        except OSError as error:
            cause = f"could not be replaced ({error.strerror or error})"
        free = next(path for path in numbered(self._real, keep_suffix=True) if claim(draft, path))
        warn(f"{self.path} {cause}, so the results are in {free}.")
        return free

    def _is_replaceable(self) -> bool:
        if not os.path.lexists(self._real):
            return True
        if not os.path.isfile(self._real):
            return False
        if not self._real.stat().st_size:
            return True
        try:
            recorded = _record(self._real).read_bytes()
        except OSError:
            return False
        return recorded == file_digest(self._real, "sha256").encode()


def _record(path: Path) -> Path:
    """The file that holds the checksum of what was last written at `path`."""
    key = os.fsencode(os.path.normcase(os.path.realpath(path)))
    return cache_folder("outputs") / hashlib.sha256(key).hexdigest()[:32]
