"""A frozen network's features for the run's pictures, computed once and cached by content."""

import hashlib

import numpy as np
from paddle import nn

from paddlecls.console import progress
from paddlecls.data.stores import ContentCache, RowStore
from paddlecls.inference.engines import layer_engine
from paddlecls.parallel import spans
from paddlecls.training import team
from paddlecls.training.preparing import Prepared

_VERSION = 1  # raise it when decoding or a backbone's arithmetic changes
_ROWS_AT_ONCE = 64


class Features:
    """One layer's outputs, a RowStore for each, filled on request."""

    def __init__(self, data: Prepared, layer: nn.Layer, title: str) -> None:
        """`title` must tell apart any two layers that have the same weights."""
        self._data, self._title = data, title
        self._engine = layer_engine(layer, data.pixels.preprocess.shape)
        self._cache = ContentCache(_identity(layer, f"{title} {data.pixels.preprocess}"))
        self._is_filled = np.zeros(len(data.images), bool)
        self.blocks: list[RowStore] = []

    def fill(self, rows: np.ndarray) -> None:
        """Make sure that `blocks` hold these rows."""
        rows = rows[~self._is_filled[rows]]
        # Cached rows first, so that the rest make full batches. Processes may differ in caches.
        absent = np.array([not self._cache.has(self._digest(row)) for row in rows], np.float32)
        is_new = team.summed([absent])[0] > 0 if len(rows) else absent > 0
        for row in rows[~is_new]:
            stored = self._cache.get(self._digest(row)) or b""
            self._keep(np.array([row]), [each[None] for each in _unpacked(stored)])
        new = rows[is_new]
        self._engine.expect(len(new) // team.size())
        with progress(self._title, len(new)) as advance:
            for span in spans(len(new), max(_ROWS_AT_ONCE, self._engine.batch_size) * team.size()):
                self._keep(new[span], team.shared_out(self._compute, new[span]))
                advance(span.stop - span.start)

    def _compute(self, rows: np.ndarray) -> list[np.ndarray]:
        pixels = self._data.pixels
        blocks = self._engine(
            pixels.preprocess.normalise(
                pixels.get([self._data.images.pictures[row] for row in rows])
            )
        )
        self._cache.put(
            (self._digest(row), _packed([block[at] for block in blocks]))
            for at, row in enumerate(rows)
        )
        return blocks

    def _keep(self, rows: np.ndarray, blocks: list[np.ndarray]) -> None:
        if not self.blocks:
            self.blocks = [
                RowStore(len(self._is_filled), block.shape[1:], np.float32) for block in blocks
            ]
        for store, block in zip(self.blocks, blocks, strict=True):
            store.put(rows, block)
        self._is_filled[rows] = True

    def _digest(self, row: int) -> bytes:
        return bytes(self._data.digests[row])


def frozen_features(data: Prepared, layer: nn.Layer, title: str) -> RowStore:
    """Return the one output of `layer` for every picture."""
    features = Features(data, layer, title)
    features.fill(np.arange(len(data.images)))
    return features.blocks[0]


def _identity(layer: nn.Layer, title: str) -> str:
    """Name the cache after the weights themselves, so that a changed local file is noticed."""
    digest = hashlib.sha256(f"{_VERSION} {title}".encode())
    for tensor in layer.state_dict().values():
        digest.update(tensor.numpy().data)
    return digest.hexdigest()[:24]


def _packed(vectors: list[np.ndarray]) -> bytes:
    widths = np.array([len(vectors), *map(len, vectors)], np.float32)
    return np.concatenate([widths, *vectors]).astype("<f4").tobytes()


def _unpacked(stored: bytes) -> list[np.ndarray]:
    values = np.frombuffer(stored, "<f4")
    start = 1 + int(values[0])
    return np.split(values[start:], np.cumsum(values[1:start], dtype=int)[:-1])
