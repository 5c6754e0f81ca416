"""Where decoded pixels and features wait: in memory, on disk, or in a cache between runs."""

import hashlib
import math
import os
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from paddlecls.console import warn
from paddlecls.data.decoding import Content, Picture
from paddlecls.data.transforms import Preprocess
from paddlecls.errors import InputError
from paddlecls.files import cache_folder, scratch_folder
from paddlecls.parallel import ordered_map

MEMORY_BYTES = 256 << 20


class RowStore:
    """An array of equal rows, which lives in a nameless file once it outgrows MEMORY_BYTES."""

    def __init__(self, count: int, shape: tuple[int, ...], dtype: type[np.generic]) -> None:
        self.count, self.shape, self._dtype = count, shape, dtype
        self._row_bytes = math.prod(shape) * np.dtype(dtype).itemsize
        self._array = None
        if (size := count * self._row_bytes) <= MEMORY_BYTES:
            self._array = np.zeros((count, *shape), dtype)
            return
        folder = scratch_folder()
        if size > shutil.disk_usage(folder).free:
            raise InputError(
                f"This run needs {size / 1e9:,.1f} GB of scratch space in {folder}, "
                "which has less. Set PADDLECLS_CACHE to a folder on a larger disk."
            )
        # Not a memory map, whose pages would count against the process.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._file.truncate(size)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if self._array is not None:
            return self._array[rows]
        found = np.empty((len(rows), *self.shape), self._dtype)
        for row, target in zip(rows, found, strict=True):
            target.ravel()[:] = np.frombuffer(self._read(int(row) * self._row_bytes), self._dtype)
        return found

    def put(self, rows: Iterable[int], values: Iterable[np.ndarray]) -> None:
        """Store one value in each of `rows`."""
        for row, value in zip(rows, values, strict=True):
            if self._array is not None:
                self._array[row] = value
                continue
            with self._lock:
                self._file.seek(int(row) * self._row_bytes)
                self._file.write(np.asarray(value, self._dtype).tobytes())
                self._file.flush()

    def _read(self, offset: int) -> bytes:
        if hasattr(os, "pread"):  # a DataLoader's forked workers share the file's position
            return os.pread(self._file.fileno(), self._row_bytes, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(self._row_bytes)


class OutputStore:
    """A network's several outputs for numbered pictures, filled in any order."""

    def __init__(self, count: int) -> None:
        self.blocks: list[RowStore] = []
        self.is_filled = np.zeros(count, bool)

    def missing(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` that have no outputs yet."""
        return rows[~self.is_filled[rows]]

    def put(self, rows: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        """Store a batch of each output."""
        if not self.blocks:
            count = len(self.is_filled)
            self.blocks = [RowStore(count, each.shape[1:], np.float32) for each in outputs]
        for block, values in zip(self.blocks, outputs, strict=True):
            block.put(rows, values)
        self.is_filled[rows] = True


def content_digest(content: Content) -> bytes:
    """Return 16 bytes that identify a picture's exact content."""
    if not isinstance(content, bytes):
        is_palette = isinstance(content, Image.Image) and content.mode == "P"
        array = np.asarray(content.convert("RGBA") if is_palette else content)  # type: ignore[union-attr]
        content = f"{array.shape}{array.dtype}".encode() + array.tobytes()
    return hashlib.sha256(content).digest()[:16]


class PixelStore:
    """Numbered pictures, resized. Those that were not kept are decoded when asked for."""

    def __init__(
        self, preprocess: Preprocess, pictures: Sequence[Picture], may_use_disk: bool = True
    ) -> None:
        """Without the disk, only the pictures that fit in MEMORY_BYTES are kept."""
        self.preprocess, self._pictures = preprocess, pictures
        shape = (*preprocess.size, 3)
        room = len(pictures) if may_use_disk else MEMORY_BYTES // math.prod(shape)
        self.capacity = min(len(pictures), room)
        self._rows = RowStore(self.capacity, shape, np.uint8)
        self._is_kept = np.zeros(len(pictures), bool)
        # Of the bytes that were last decoded: a file may change after it was scanned.
        self.digests = np.zeros(len(pictures), "V16")

    def resized(self, size: tuple[int, int]) -> "PixelStore":
        """Return an empty store for the same pictures."""
        return PixelStore(replace(self.preprocess, size=size), self._pictures, may_use_disk=False)

    def keep(self, row: int, pixels: np.ndarray, digest: bytes) -> None:
        """Remember a picture's pixels, if there is room."""
        self.digests[row] = digest
        if row < self.capacity:
            self._rows.put([row], [pixels])
            self._is_kept[row] = True

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """Return bytes of shape (N, height, width, 3)."""
        missing = np.flatnonzero(~self._is_kept[rows]).tolist()
        batch = self._rows[rows.clip(max=self.capacity - 1)]
        if missing:
            batch[missing] = list(ordered_map(self._decode, rows[missing].tolist()))
        return batch

    def _decode(self, row: int) -> np.ndarray:
        content = self._pictures[row].read()
        pixels = self.preprocess.pixels(Picture(self._pictures[row].name, lambda: content))
        self.keep(row, pixels, content_digest(content))
        return pixels


class ContentCache:
    """Bytes worked out from a picture, kept between runs under the digest of its content.

    A cache that can't be read or written costs time, never the run.
    """

    def __init__(self, name: str) -> None:
        self._name, self._lock = name, threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._has_failed = False

    def get(self, digest: bytes) -> bytes | None:
        """Return what was stored for a picture."""
        found = self._run("SELECT value FROM cache WHERE digest = ?", [(digest,)])
        return found[0][0] if found else None

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Store pairs of digest and value."""
        self._run("INSERT OR REPLACE INTO cache VALUES (?, ?)", entries)

    def _run(self, statement: str, arguments: Iterable[tuple[bytes, ...]]) -> list[tuple[bytes]]:
        with self._lock:
            if self._has_failed:
                return []
            try:
                with self._open() as database:
                    return [row for each in arguments for row in database.execute(statement, each)]
            except (sqlite3.Error, OSError) as error:
                self._has_failed = True
                warn(f"Going on without the cache ({error}). PADDLECLS_CACHE can name another.")
                return []

    def _open(self) -> sqlite3.Connection:
        if not self._database:
            path = cache_folder("features") / f"{self._name}.sqlite"
            self._database = database = sqlite3.connect(path, 60, check_same_thread=False)
            weakref.finalize(self, database.close)
            database.execute("PRAGMA synchronous = OFF")
            database.execute(
                "CREATE TABLE IF NOT EXISTS cache (digest BLOB PRIMARY KEY, value BLOB)"
            )
        return self._database
