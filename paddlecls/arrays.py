"""Named arrays with a JSON header in one safetensors file: models, checkpoints, predictions."""

import json
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from paddlecls.errors import InputError
from paddlecls.files import atomically

Weights = dict[str, np.ndarray]
_HEADER_KEY = "paddlecls"
_CHECKSUM_KEY = "paddlecls_crc32"


def concatenated(batches: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Join batches of several outputs each into one array an output."""
    return [np.concatenate(parts) for parts in zip(*batches, strict=True)]


def unit_rows(values: np.ndarray) -> np.ndarray:
    """Scale each row to length one."""
    return np.asarray(values / np.sqrt(np.einsum("nd,nd->n", values, values) + 1e-12)[:, None])


def half_rounded(values: np.ndarray) -> np.ndarray:
    """Round to what half precision can hold, which halves their size in a model's file."""
    return values.astype(np.float16).astype(np.float32)


def prefixed(prefix: str, weights: Mapping[str, np.ndarray]) -> Weights:
    """Put `prefix` before every name, so that several sets can share a file."""
    return {prefix + name: value for name, value in weights.items()}


def under(prefix: str, weights: Mapping[str, np.ndarray]) -> Weights:
    """Undo `prefixed`."""
    return {n.removeprefix(prefix): v for n, v in weights.items() if n.startswith(prefix)}


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], header: object) -> None:
    """Write a safetensors file with a JSON header and a checksum, atomically."""
    # safetensors stores wrong values for an array that is not contiguous.
    contiguous = {name: np.asarray(value, order="C") for name, value in arrays.items()}
    text = json.dumps(header)
    metadata = {_HEADER_KEY: text, _CHECKSUM_KEY: _checksum(text, contiguous)}
    with atomically(path) as partial:
        partial.touch()
        usual_mode = partial.stat().st_mode
        try:
            save_file(contiguous, partial, metadata)
        except SafetensorError as error:
            raise InputError(f"{path} could not be written ({error}). Is the disk full?") from error
        partial.chmod(usual_mode)  # safetensors would leave it readable by its owner alone


def read_arrays(path: Path, wanted: str = "") -> tuple[Weights, Any]:
    """Return the arrays whose names start with `wanted`, and our header if the file has one."""
    try:
        with safe_open(path, "numpy") as file:
            names = [name for name in list(file.keys()) if name.startswith(wanted)]
            metadata = file.metadata() or {}
            header = json.loads(metadata.get(_HEADER_KEY, "null"))
            arrays = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, ValueError, TypeError) as error:
        raise InputError(
            f"{path} is not a whole safetensors file ({error}). Copy or download it again."
        ) from error
    checksum = None if wanted else metadata.get(_CHECKSUM_KEY)
    if checksum and checksum != _checksum(metadata.get(_HEADER_KEY, ""), arrays):
        raise InputError(
            f"{path} is damaged: its checksum is wrong. Copy it again. "
            "Upgrade paddlecls if a newer version wrote it."
        )
    return arrays, header


def _checksum(header: str, arrays: Weights) -> str:
    total = zlib.crc32(header.encode())
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, total)
    return str(total)
