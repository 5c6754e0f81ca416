"""The photos of a folder, listed without reading any."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import numpy as np

from paddlecls.data.readers.trees import open_tree
from paddlecls.errors import InputError


class Photos:
    """One row a photo, in order of their names."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.root = Path(os.path.abspath(os.path.expanduser(folder)))
        if not self.root.is_dir():
            raise InputError(f"{self.root} is not a folder. Name a folder of photos.")
        self.tree = open_tree(self.root)
        self.names = self.tree.picture_files  # inside the folder, with forward slashes
        if not self.names:
            raise InputError(f"{self.root} holds no pictures. Name a folder of photos.")
        self.paths = list(map(self.tree.name, self.names))
        stamps = list(map(_stamp, self.paths))
        self.sizes = [size for size, _ in stamps]
        # A key changes whenever the file does, and is safe in an address.
        self.keys = [
            hashlib.sha256(os.fsencode(f"{path} {stamp}")).hexdigest()[:16]
            for path, stamp in zip(self.paths, stamps, strict=True)
        ]
        self.rows = {
            each: row for names in (self.names, self.paths) for row, each in enumerate(names)
        }

    def __len__(self) -> int:
        return len(self.names)

    def row(self, photo: str | os.PathLike[str]) -> int:
        """Find a photo by its path, or by its name inside the folder."""
        for name in (os.fspath(photo), os.path.abspath(photo)):
            if name in self.rows:
                return self.rows[name]
        raise InputError(f"{photo} is not a photo of {self.root}. Give a name that ask() returned.")

    def shuffled(self, seed: int) -> np.ndarray:
        """Return every row, in random order."""
        return np.random.default_rng(seed).permutation(len(self))


def _stamp(path: str) -> tuple[int, int]:
    with suppress(OSError):  # it is named when it is read
        status = os.stat(path)
        return status.st_size, status.st_mtime_ns
    return 0, 0
