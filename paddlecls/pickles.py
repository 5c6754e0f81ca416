"""Reading arrays out of pickles (Paddle's .pdparams, CIFAR-10's batches) without running them."""

import pickle
from collections import OrderedDict
from typing import IO, Any

import numpy as np

_rebuild_array = np.empty(0).__reduce__()[0]
_HARMLESS = {
    ("numpy.core.multiarray", "_reconstruct"): _rebuild_array,
    ("numpy._core.multiarray", "_reconstruct"): _rebuild_array,
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, _: text.encode("latin1"),  # bytes, in older pickles
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _HARMLESS:
            raise pickle.UnpicklingError(f"it asks to run {module}.{name}")
        return _HARMLESS[module, name]


def unpickle_arrays(file: IO[bytes]) -> Any:
    """Load a pickle that holds only arrays and plain values; raise on anything else."""
    return _ArraysOnly(file, encoding="latin1").load()
