"""Where decoded pixels and features wait: in memory, on disk, or in a cache between runs."""

import math
import shutil
import sqlite3
import tempfile
import threading
import weakref
from collections.abc import Iterable, Sequence

import numpy as np

from paddlecls.data.decoding import Picture
from paddlecls.data.transforms import Preprocess
from paddlecls.errors import InputError
from paddlecls.files import cache_folder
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
        folder = cache_folder("scratch")
        if size > shutil.disk_usage(folder).free:
            raise InputError(
                f"This run needs {size / 1e9:,.1f} GB of scratch space in {folder}, "
                "which has less. Set PADDLECLS_CACHE to a folder on a larger disk."
            )
        # Not a memory map, whose pages would count against the process.
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        if self._array is not None:
            return self._array[rows]
        found = np.zeros((len(rows), *self.shape), self._dtype)
        with self._lock:
            for row, target in zip(rows, found, strict=True):
                self._file.seek(int(row) * self._row_bytes)
                self._file.readinto(target.data)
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


class OutputStore:
    """A network's several outputs for numbered pictures, filled in any order."""

    def __init__(self, count: int) -> None:
        self.blocks: list[RowStore] = []
        self._is_filled = np.zeros(count, bool)

    def missing(self, rows: np.ndarray) -> np.ndarray:
        """Return those of `rows` that have no outputs yet."""
        return rows[~self._is_filled[rows]]

    def put(self, rows: np.ndarray, outputs: Sequence[np.ndarray]) -> None:
        """Store a batch of each output."""
        if not self.blocks:
            count = len(self._is_filled)
            self.blocks = [RowStore(count, each.shape[1:], np.float32) for each in outputs]
        for block, values in zip(self.blocks, outputs, strict=True):
            block.put(rows, values)
        self._is_filled[rows] = True


class PixelStore:
    """Resized pictures by name, decoded on first use."""

    def __init__(self, preprocess: Preprocess, capacity: int, may_use_disk: bool = True) -> None:
        """Without the disk, pictures beyond MEMORY_BYTES are decoded again when needed."""
        self.preprocess = preprocess
        shape = (*preprocess.size, 3)
        self.capacity = (
            capacity if may_use_disk else min(capacity, MEMORY_BYTES // math.prod(shape))
        )
        self._rows = RowStore(self.capacity, shape, np.uint8)
        self._row_of: dict[Picture, int] = {}
        self._lock = threading.Lock()

    @property
    def is_full(self) -> bool:
        """Whether no further picture will be kept."""
        return len(self._row_of) >= self.capacity

    def keep(self, picture: Picture, pixels: np.ndarray) -> None:
        """Remember a picture's pixels, if there is room."""
        with self._lock:
            if not self.is_full and picture not in self._row_of:
                self._rows.put([len(self._row_of)], [pixels])
                self._row_of[picture] = len(self._row_of)

    def get(self, pictures: Sequence[Picture]) -> np.ndarray:
        """Return bytes of shape (N, height, width, 3)."""
        rows = np.array([self._row_of.get(picture, -1) for picture in pictures], int)
        batch = self._rows[rows.clip(0)]
        missing = np.flatnonzero(rows < 0).tolist()
        if missing:
            decoded = ordered_map(self.preprocess.pixels, [pictures[at] for at in missing])
            for at, pixels in zip(missing, decoded, strict=True):
                batch[at] = pixels
                self.keep(pictures[at], pixels)
        return batch


class ContentCache:
    """Bytes worked out from a picture, kept between runs under the digest of its content."""

    def __init__(self, name: str) -> None:
        self._path = cache_folder("features") / f"{name}.sqlite"
        self._lock = threading.Lock()
        self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._run("PRAGMA synchronous = OFF", [()])
        self._run("CREATE TABLE IF NOT EXISTS cache (digest BLOB PRIMARY KEY, value BLOB)", [()])

    def get(self, digest: bytes) -> bytes | None:
        """Return what was stored for a picture."""
        found = self._run("SELECT value FROM cache WHERE digest = ?", [(digest,)])
        return found[0][0] if found else None

    def put(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Store pairs of digest and value."""
        self._run("INSERT OR REPLACE INTO cache VALUES (?, ?)", entries)

    def _run(self, statement: str, arguments: Iterable[tuple[bytes, ...]]) -> list[tuple[bytes]]:
        try:
            with self._lock, self._database:
                return [
                    row for each in arguments for row in self._database.execute(statement, each)
                ]
        except sqlite3.Error as error:
            raise InputError(
                f"The cache {self._path} cannot be used ({error}). Delete it, or free some disk."
            ) from error
