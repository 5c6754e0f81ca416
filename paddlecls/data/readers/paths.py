"""What lists and tables share: their text, and finding the pictures that they name."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from paddlecls.console import count
from paddlecls.data.decoding import Picture, is_picture_name
from paddlecls.data.imageset import Row, Split, same_spelling, splits_named
from paddlecls.data.readers.reading import (
    NoLabelsError,
    NotTextError,
    Reading,
    as_label,
    refuse_non_label,
)
from paddlecls.data.readers.trees import Tree, is_archive, open_tree
from paddlecls.errors import InputError, some

# Label Studio names a picture by its address, and puts eight random digits before an upload.
_ADDRESS = re.compile(r".*/data/(?:upload/(?:\d+/)?|local-files/\?d=)(.+)|[0-9a-f]{8}-(.+)")


class Entry(NamedTuple):
    """A line of a list or table."""

    line: int
    written: str
    labels: Collection[str]
    part: Split | None = None
    group: str = ""
    cells: Sequence[str] = ()  # any of which may be the picture's folder


class PathResolver:
    """The folder, on disk or in an archive, in which a list or table lies."""

    def __init__(self, root: Path, encoding: str | None, tree: Tree | None = None) -> None:
        self.root = root
        self.encoding = encoding
        self._given_tree = tree
        self._on_disk = tree is None or tree.members is None
        self._archives: dict[Path, Tree] = {}

    @cached_property
    def files(self) -> list[str]:
        """The source's files; or, where the source is one file, those beside it."""
        if self._given_tree:
            return self._given_tree.files
        return sorted(f.name for f in os.scandir(self.root) if f.is_file() and f.name[0] != ".")

    def read(self, file: str) -> bytes:
        """Return a file's bytes."""
        return (self.root / file).read_bytes() if self._on_disk else self._tree.read(file)

    def text(self, file: str, encoding: str | None = None) -> str:
        """Return a file's text."""
        encoding = encoding or self.encoding
        try:
            text = self.read(file).decode(encoding or "utf-8")
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise NotTextError(
                f"{self.root / file} is not {encoding or 'UTF-8'} text. Save it as UTF-8, "
                "or name its encoding: -o data.encoding=gbk (Chinese Windows), "
                "cp1252 (Western Windows) or utf-16."
            )
        return text.replace("\ufeff", "").rstrip("\x1a")

    def find(self, written: str, file: str = "") -> list[Picture]:
        """Return every picture that `written` could mean, in the list or table `file`."""
        written, folder = written.replace("\\", "/"), file[: file.rfind("/") + 1]
        if self._given_tree and folder + written in self._picture_files:
            return [self._tree.picture(folder + written)]
        if self._on_disk:
            path = os.path.normpath(os.path.join(self.root, folder, written))
            if os.path.isfile(path):
                return [Picture(path)] if is_picture_name(path) or "/" in written else []
            if member := self._in_archive(path):
                return [member]
        # Lists travel between machines, so a path may differ at its start, or in letter case.
        wanted = _key(written)
        candidates = self._by_name.get(wanted.rpartition("/")[2], [])
        beside = _key(posixpath.normpath(folder + wanted)) if folder else wanted
        exact = [path for key, path in candidates if key == beside]
        ending = [path for key, path in candidates if key.endswith(wanted)]
        moved = [path for key, path in candidates if wanted.endswith(key)]
        if found := exact or ending or ([max(moved, key=len)] if moved else []):
            return [self._tree.picture(path) for path in found]
        if address := _ADDRESS.fullmatch(written):
            return self.find(unquote(address[1] or address[2]), file)
        outer = (os.path.join(base, written) for base in (self.root.parent, Path.cwd()))
        is_path = self._on_disk and is_picture_name(written)
        return [Picture(os.path.normpath(p)) for p in outer if is_path and os.path.isfile(p)][:1]

    def reading(self, file: str, entries: Sequence[Entry], known: Collection[str]) -> Reading:
        """Find the pictures of a list's or table's lines. Those missing are named together."""
        path, rows, missing, checked = str(self.root / file), [], [], set(known)
        for entry in entries:
            where = f"{path}, line {entry.line}"
            label = as_label(entry.labels)
            for name in (name for name in entry.labels if name not in checked):
                refuse_non_label(name, where)
                checked.add(name)
            found = self.find(entry.written, file) if entry.written else []
            if len(found) > 1 and len(found := self._likeliest(found, entry, file)) > 1:
                raise InputError(
                    f"{where}: '{entry.written}' could be {some(p.name for p in found)}. "
                    "Write more of its path."
                )
            if found:
                rows.append(Row(found[0], label, entry.part or Split.TRAIN, entry.group))
            else:
                missing.append(entry)
        reading = Reading(file, rows, any(e.part is not None for e in entries), files={file})
        if missing:
            others = some((f"'{e.written}' (line {e.line})" for e in missing[1:]), 20)
            problem = (
                f"{path}, line {missing[0].line}: there is no picture '{missing[0].written}' "
                f"under {self.root}{others and ', nor ' + others}."
            )
            if not rows or any(entry.labels for entry in missing):
                raise (InputError if rows else NoLabelsError)(
                    f"{problem} Correct or remove the lines, or move the file beside its pictures."
                )
            reading.warnings.append(f"{problem} Left out {count(len(missing), 'line')}.")
        return reading

    def folders(self, picture: Picture) -> list[str]:
        """Return the folders between the root and a picture; none if it lies elsewhere."""
        inside = picture.name.removeprefix(str(self.root) + os.sep)
        return inside.split(os.sep)[:-1] if inside != picture.name else []

    def _likeliest(self, found: list[Picture], entry: Entry, file: str) -> list[Picture]:
        """Keep the namesakes whose folders the line's other cells, or its side, point to."""
        hints = {_key(c.replace("\\", "/")) + "/" for c in entry.cells if c and not c.isdecimal()}
        hints |= {_key(hint) + "/" for hint in (Path(file).stem, *Path(file).parts[:-1])}
        sides = splits_named({folder for picture in found for folder in self.folders(picture)})
        hints |= {_key(folder) + "/" for folder, part in sides.items() if part == entry.part}
        paths = [_key("/".join(self.folders(picture))) + "/" for picture in found]
        met = [{hint for hint in hints if hint in path} for path in paths]
        every = set().union(*met)
        return [picture for picture, own in zip(found, met, strict=True) if own == every] or found

    @cached_property
    def _picture_files(self) -> set[str]:
        return set(self._tree.picture_files)

    @cached_property
    def _tree(self) -> Tree:
        return self._given_tree or open_tree(self.root)

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str]]]:
        index = defaultdict(list)
        for file in self._tree.picture_files:
            for key in (whole := _key(file), whole.rpartition(".")[0]):
                index[key.rpartition("/")[2]].append((key, file))
        return index

    def _in_archive(self, name: str) -> Picture | None:
        """Follow a path through an archive, as a run's own lists hold them."""
        if not re.search(r"\.(zip|tar|t?gz|bz2|xz)[/\\]", name, re.IGNORECASE):
            return None
        path = Path(name)
        for archive in path.parents:
            if archive not in self._archives and is_archive(archive):
                self._archives[archive] = open_tree(archive, self.encoding)
            if tree := self._archives.get(archive):
                file = path.relative_to(archive).as_posix()
                return tree.picture(file) if file in (tree.members or ()) else None
        return None


def _key(path: str) -> str:
    parts = (part for part in same_spelling(path).casefold().split("/") if part not in ("", "."))
    return "/" + "/".join(parts)
