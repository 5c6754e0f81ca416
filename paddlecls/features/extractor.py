"""A frozen network's features for scanned pictures, computed once and cached by content."""

import hashlib

import numpy as np
from paddle import nn

from paddlecls import distributed
from paddlecls.console import progress
from paddlecls.data.scan import Scan
from paddlecls.data.stores import ContentCache, OutputStore, RowStore
from paddlecls.features.scaling import Standardised
from paddlecls.inference.backends import Backend, bfloat16_backend, layer_backend, parameter_count
from paddlecls.parallel import spans
from paddlecls.runtime import has_bfloat16

_VERSION = 2  # raise it when decoding or a backbone's arithmetic changes
_ROWS_AT_ONCE = 64
# Pictures. Trying bfloat16 costs a second compilation, which a small network is slow to repay.
_WORTH_ROUNDING, _WORTH_ROUNDING_IF_SMALL = 100, 1000
_SMALL_PARAMETERS = 10_000_000
_TRIED_ROUNDED, _TRIED_BOTH_WAYS = 192, 6
_HARMLESS = 0.3  # the rounding error, over the distance between close neighbours


class FeatureExtractor:
    """Gives a RowStore for each of a layer's outputs, with a row for each picture of `scan`."""

    def __init__(
        self,
        layer: nn.Layer,
        title: str,
        scan: Scan,
        device: str = "cpu",
        may_round: np.ndarray | None = None,
        identity: str | None = None,
    ) -> None:
        """Pictures that `may_round` are computed in bfloat16, if that proves not to matter.

        `identity` names the arithmetic in the cache. Without it, the weights and `title` do.
        """
        self._layer, self._title, self._scan, self._device = layer, title, scan, device
        about = f"{_VERSION} {identity or title + _weights_digest(layer)} {scan.preprocess}"
        self._name = hashlib.sha256(about.encode()).hexdigest()[:24]
        self._may_round = np.zeros(len(scan), bool) if may_round is None else may_round.copy()
        is_small = parameter_count(layer) < _SMALL_PARAMETERS
        worth = _WORTH_ROUNDING_IF_SMALL if is_small else _WORTH_ROUNDING
        self._may_round &= self._may_round.sum() >= worth and device == "cpu"
        self._has_tried_rounding = False
        self._store = OutputStore(len(scan))
        self._backends: dict[bool, tuple[Backend, ContentCache]] = {}

    def transform(self, rows: np.ndarray) -> list[RowStore]:
        """Return the stores, with at least these rows filled."""
        if not self._has_tried_rounding and self._may_round[rows].any():
            self._has_tried_rounding = True
            if not (has_bfloat16() and self._rounding_is_harmless(rows[self._may_round[rows]])):
                self._store.is_filled[self._may_round] = False
                self._may_round[:] = False
                self._backends.pop(True, None)
        rows = self._store.missing(rows)
        for rounded in np.unique(self._may_round[rows]).tolist():
            self._fill(self._store, rows[self._may_round[rows] == rounded], rounded)
        return self._store.blocks

    def release(self) -> None:
        """Free the compiled networks, which hold copies of the weights."""
        self._backends.clear()

    def _rounding_is_harmless(self, rows: np.ndarray) -> bool:
        """A steady camera's frames can differ from each other by less than rounding moves them."""
        rows = np.random.default_rng(0).permutation(rows)[:_TRIED_ROUNDED]
        few, exact = rows[:_TRIED_BOTH_WAYS], OutputStore(len(self._scan))
        self._fill(self._store, np.sort(rows), rounded=True)
        self._fill(exact, few, rounded=False)
        for store, exact_store in zip(self._store.blocks, exact.blocks, strict=True):
            block = Standardised(store, rows)
            points = block[rows]
            error = np.linalg.norm(block.of(exact_store[few]) - block[few], axis=1).mean()
            distances = np.sqrt((2 - 2 * points @ points.T).clip(0))
            nearest = np.where(distances > 0.01, distances, np.inf).min(1)  # copies aside
            if not error < _HARMLESS * np.quantile(nearest.clip(max=2), 0.1):
                return False
        return True

    def _fill(self, store: OutputStore, rows: np.ndarray, rounded: bool) -> None:
        scan, (backend, cache) = self._scan, self._backend(rounded)
        is_absent = np.ones(len(rows), np.float32)
        for at, digest in enumerate(scan.facts["digest"][rows]):
            if stored := cache.get(bytes(digest)):
                store.put(rows[at : at + 1], [each[None] for each in _unpacked(stored)])
                is_absent[at] = 0
        new = rows[distributed.summed([is_absent])[0] > 0]  # processes may differ in their caches

        def compute(share: np.ndarray) -> list[np.ndarray]:
            blocks = backend(scan.preprocess.normalise(scan.pixels(share)))
            digests = map(bytes, scan.decoded_digests(share))
            cache.put(zip(digests, map(_packed, *blocks), strict=True))
            return blocks

        backend.expect(len(new) // distributed.size())
        size = max(_ROWS_AT_ONCE, backend.batch_size) * distributed.size()
        with progress(self._title, len(new)) as advance:
            for span in spans(len(new), size):
                store.put(new[span], distributed.shared_out(compute, new[span]))
                advance(span.stop - span.start)

    def _backend(self, rounded: bool) -> tuple[Backend, ContentCache]:
        if rounded not in self._backends:
            shape = self._scan.preprocess.shape
            self._backends[rounded] = (
                bfloat16_backend(self._layer, shape)
                if rounded
                else layer_backend(self._layer, shape, self._device),
                ContentCache(self._name + "-bfloat16" * rounded),
            )
        return self._backends[rounded]


def _weights_digest(layer: nn.Layer) -> str:
    digest = hashlib.sha256()
    for tensor in layer.state_dict().values():
        digest.update(tensor.numpy().data)
    return digest.hexdigest()


def _packed(*vectors: np.ndarray) -> bytes:
    widths = np.array([len(vectors), *map(len, vectors)], np.float32)
    return np.concatenate([widths, *vectors]).astype("<f4").tobytes()


def _unpacked(stored: bytes) -> list[np.ndarray]:
    values = np.frombuffer(stored, "<f4")
    start = 1 + int(values[0])
    return np.split(values[start:], np.cumsum(values[1:start], dtype=int)[:-1])
