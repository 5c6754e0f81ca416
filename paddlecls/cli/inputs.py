"""The pictures that `paddlecls infer` is pointed at, and an account of what it passes over."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from paddlecls.console import count, warn
from paddlecls.data.decoding import Picture, is_picture_name
from paddlecls.data.memory import no_pictures
from paddlecls.data.readers.trees import is_archive, open_tree, walk
from paddlecls.errors import InputError

_MOST_NAMED = 5


class Inputs:
    """Files, folders and archives, less the command's `own` outputs that lie among them."""

    def __init__(self, paths: Iterable[str], encoding: str | None, own: Iterable[Path]) -> None:
        self._paths = [Path(path) for path in paths]
        self._encoding = encoding
        self._own = [os.path.realpath(path) + os.sep for path in own]
        self._skipped_kinds: Counter[str] = Counter()
        self._first_skipped: list[str] = []
        self.unread_archives = 0

    def count(self) -> int | None:
        """Return how many pictures there are, if no archive hides it. Refuse an empty folder."""
        total = 0
        for path in self._paths:
            if not os.path.isdir(path):
                total += 1
            elif found := sum(map(is_picture_name, self._files_in(path))):
                total += found
            else:
                for file in self._files_in(path):
                    self._skip(file)
                self.tell_skipped()
                raise no_pictures(path)
        return None if any(map(is_archive, self._paths)) else total

    def __iter__(self) -> Iterator[Picture]:
        for path in self._paths:
            if os.path.isdir(path):
                yield from self._pictures_among(map(Picture, self._files_in(path)))
            elif is_archive(path):
                yield from self._in_archive(path)
            else:
                yield Picture(str(path))

    def tell_skipped(self) -> None:
        """Count and name the files that were passed over."""
        if not (total := self._skipped_kinds.total()):
            return
        kinds = self._skipped_kinds.most_common(_MOST_NAMED)
        more = total - len(self._first_skipped)
        warn(
            f"Skipped {count(total, 'file that is not a picture', 'files that are not pictures')} "
            f"({', '.join(f'{number:,} {kind}' for kind, number in kinds)}): "
            f"{', '.join(self._first_skipped)}{f' and {more:,} more' if more else ''}."
        )

    def _files_in(self, folder: Path) -> Iterator[str]:
        for file in walk(folder):
            name = str(folder / file)
            if not self._own or not (os.path.realpath(name) + os.sep).startswith(tuple(self._own)):
                yield name

    def _in_archive(self, path: Path) -> Iterator[Picture]:
        try:
            tree = open_tree(path, self._encoding)
            yield from self._pictures_among(map(tree.picture, tree.files))
            if not any(map(is_picture_name, tree.files)):
                raise no_pictures(path)
        except InputError as error:
            if len(self._paths) == 1:
                self.tell_skipped()
                raise
            warn(f"Unreadable: {error}")  # the other paths' results are still worth having
            self.unread_archives += 1

    def _pictures_among(self, files: Iterable[Picture]) -> Iterator[Picture]:
        for file in files:
            if is_picture_name(file.name):
                yield file
            else:
                self._skip(file.name)

    def _skip(self, name: str) -> None:
        self._skipped_kinds[Path(name).suffix.lower() or "without a suffix"] += 1
        if len(self._first_skipped) < _MOST_NAMED:
            self._first_skipped.append(name)
