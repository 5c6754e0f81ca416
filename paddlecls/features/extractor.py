"""A frozen network's features for the run's pictures, computed once and cached by content."""

import hashlib

import numpy as np
from paddle import nn

from paddlecls import distributed
from paddlecls.config import TrainConfig
from paddlecls.console import progress
from paddlecls.data.stores import ContentCache, OutputStore, RowStore
from paddlecls.inference.backends import Backend, bfloat16_backend, layer_backend
from paddlecls.parallel import spans
from paddlecls.runtime import has_bfloat16
from paddlecls.training.preparing import Prepared

_VERSION = 1  # raise it when decoding or a backbone's arithmetic changes
_ROWS_AT_ONCE = 64
_WORTH_BFLOAT16 = 100  # pictures


class Features(OutputStore):
    """One layer's outputs, a RowStore for each, filled on request."""

    def __init__(self, data: Prepared, layer: nn.Layer, title: str, options: TrainConfig) -> None:
        """`title` must tell apart any two layers that have the same weights."""
        super().__init__(len(data.images))
        self._data, self._layer, self._title = data, layer, title
        self._name = _identity(layer, f"{title} {data.pixels.preprocess}")
        # The side that is reported on is never rounded, so that it scores as in the saved model.
        is_reported = data.images.is_split & (data.images.splits == data.images.last_split())
        is_worth_it = options.precision == "auto" and (~is_reported).sum() >= _WORTH_BFLOAT16
        self._may_round = ~is_reported & is_worth_it
        self._extractors: dict[bool, tuple[Backend, ContentCache]] = {}

    def fill(self, rows: np.ndarray) -> None:
        """Make sure that `blocks` hold these rows."""
        rows = self.missing(rows)
        for may_round in np.unique(self._may_round[rows]).tolist():
            extractor = self._extractor(may_round and has_bfloat16())
            self._fill(rows[self._may_round[rows] == may_round], *extractor)

    def _extractor(self, rounds: bool) -> tuple[Backend, ContentCache]:
        if rounds not in self._extractors:
            make_backend = bfloat16_backend if rounds else layer_backend
            self._extractors[rounds] = (
                make_backend(self._layer, self._data.pixels.preprocess.shape),
                ContentCache(self._name + "-bfloat16" * rounds),
            )
        return self._extractors[rounds]

    def _fill(self, rows: np.ndarray, backend: Backend, cache: ContentCache) -> None:
        is_absent = np.ones(len(rows), np.float32)
        for at, row in enumerate(rows):
            if stored := cache.get(self._digest(row)):
                self.put(rows[at : at + 1], [each[None] for each in _unpacked(stored)])
                is_absent[at] = 0
        new = rows[distributed.summed([is_absent])[0] > 0]  # processes may differ in their caches

        def compute(share: np.ndarray) -> list[np.ndarray]:
            pixels = self._data.pixels
            pictures = pixels.get([self._data.images.pictures[row] for row in share])
            blocks = backend(pixels.preprocess.normalise(pictures))
            cache.put(zip(map(self._digest, share), map(_packed, *blocks), strict=True))
            return blocks

        backend.expect(len(new) // distributed.size())
        with progress(self._title, len(new)) as advance:
            for span in spans(
                len(new), max(_ROWS_AT_ONCE, backend.batch_size) * distributed.size()
            ):
                self.put(new[span], distributed.shared_out(compute, new[span]))
                advance(span.stop - span.start)

    def _digest(self, row: int) -> bytes:
        return bytes(self._data.digests[row])


def frozen_features(data: Prepared, layer: nn.Layer, title: str, options: TrainConfig) -> RowStore:
    """Return the one output of `layer` for every picture."""
    features = Features(data, layer, title, options)
    features.fill(np.arange(len(data.images)))
    return features.blocks[0]


def _identity(layer: nn.Layer, title: str) -> str:
    """Name the cache after the weights themselves, so that a changed local file is noticed."""
    digest = hashlib.sha256(f"{_VERSION} {title}".encode())
    for tensor in layer.state_dict().values():
        digest.update(tensor.numpy().data)
    return digest.hexdigest()[:24]


def _packed(*vectors: np.ndarray) -> bytes:
    widths = np.array([len(vectors), *map(len, vectors)], np.float32)
    return np.concatenate([widths, *vectors]).astype("<f4").tobytes()


def _unpacked(stored: bytes) -> list[np.ndarray]:
    values = np.frombuffer(stored, "<f4")
    start = 1 + int(values[0])
    return np.split(values[start:], np.cumsum(values[1:start], dtype=int)[:-1])
