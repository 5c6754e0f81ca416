"""What lists and tables share: their text, and finding the pictures that they name."""

import os
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

from paddlecls.data.decoding import Picture, is_picture_name
from paddlecls.data.imageset import same_spelling
from paddlecls.data.readers.trees import Tree, is_archive, open_tree
from paddlecls.errors import InputError, some


class PathResolver:
    """The folder, on disk or in an archive, in which a list or table lies."""

    def __init__(self, root: Path, encoding: str | None, tree: Tree | None = None) -> None:
        self.root = root
        self.encoding = encoding
        self._given_tree = tree
        self._on_disk = tree is None or tree.members is None
        self._archives: dict[Path, Tree] = {}

    @cached_property
    def top_files(self) -> list[str]:
        """The names of the files directly in it."""
        if self._given_tree:
            return [file for file in self._given_tree.files if "/" not in file]
        return sorted(path.name for path in self.root.iterdir() if path.is_file())

    def text(self, file: str, encoding: str | None = None) -> str:
        """Return a file's text."""
        data = self._tree.read(file) if not self._on_disk else (self.root / file).read_bytes()
        encoding = encoding or self.encoding
        try:
            text = data.decode(encoding or "utf-8")
        except UnicodeError:
            text = "\0"
        if "\0" in text:
            raise InputError(
                f"{self.root / file} is not {encoding or 'UTF-8'} text. Save it as UTF-8, "
                "or name its encoding: -o data.encoding=gbk (Chinese Windows), "
                "cp1252 (Western Windows) or utf-16."
            )
        return text.replace("\ufeff", "").rstrip("\x1a")

    def find(self, written: str) -> list[Picture]:
        """Return every picture that `written` could mean."""
        written = written.replace("\\", "/")
        if self._on_disk:
            path = os.path.normpath(os.path.join(self.root, written))
            if os.path.isfile(path):
                return [Picture(path)] if is_picture_name(path) or "/" in written else []
            if member := self._in_archive(Path(path)):
                return [member]
        # Lists travel between machines, so a path may differ at its start, or in letter case.
        wanted = _key(written)
        candidates = self._by_name.get(wanted.rpartition("/")[2], [])
        exact = [file for key, file in candidates if key == wanted]
        ending = [file for key, file in candidates if key.endswith(wanted)]
        moved = [file for key, file in candidates if wanted.endswith(key)]
        if found := exact or ending or ([max(moved, key=len)] if moved else []):
            return [self._tree.picture(file) for file in found]
        outer = (os.path.join(base, written) for base in (self.root.parent, Path.cwd()))
        is_path = self._on_disk and is_picture_name(written)
        return [Picture(os.path.normpath(p)) for p in outer if is_path and os.path.isfile(p)][:1]

    def picture(self, written: str, where: str, side: str = "") -> Picture:
        """Return the one picture that `written` means. A folder named `side` settles a tie."""
        found = self.find(written)
        if len(found) > 1:
            found = [
                p for p in found if side in Path(p.name).parts[len(self.root.parts) :]
            ] or found
        if not found:
            raise InputError(
                f"{where}: there is no picture '{written}' under {self.root}. "
                "Correct or remove the line, or move the file beside its pictures."
            )
        if len(found) > 1:
            raise InputError(
                f"{where}: '{written}' could be {some(p.name for p in found)}. "
                "Write more of its path."
            )
        return found[0]

    @cached_property
    def _tree(self) -> Tree:
        return self._given_tree or open_tree(self.root)

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str]]]:
        index = defaultdict(list)
        for file in filter(is_picture_name, self._tree.files):
            for key in (_key(file), _key(file).rpartition(".")[0]):
                index[key.rpartition("/")[2]].append((key, file))
        return index

    def _in_archive(self, path: Path) -> Picture | None:
        """Follow a path through an archive, as a run's own lists hold them."""
        if not re.search(r"\.(zip|tar|t?gz|bz2|xz)[/\\]", str(path), re.IGNORECASE):
            return None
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


def whole_number(cell: str) -> str:
    """Write '3.0', as spreadsheets save numbers, as '3'."""
    return re.sub(r"^(\d+)[.,](0{1,2}|0+[eE]\+?0+)$", r"\1", cell)
