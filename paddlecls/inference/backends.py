"""Ways to run a network on batches of arrays, behind one interface."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from paddlecls.arrays import concatenated
from paddlecls.errors import InputError
from paddlecls.inference.graphs import Graph, Predictor, traced
from paddlecls.parallel import cores, spans
from paddlecls.runtime import using_paddle

if TYPE_CHECKING:
    from paddle import nn

Run = Callable[[np.ndarray], list[np.ndarray]]
_WORTH_COMPILING = 24  # pictures; compiling takes about as long as that many do without it


class Backend:
    """Runs a network on any number of pictures, one caller at a time."""

    def __init__(
        self, shape: tuple[int, ...], compile_graph: Callable[[], Run], eager: Run | None = None
    ) -> None:
        """`eager` serves until enough pictures have come for `compile_graph` to pay."""
        self.batch_size = int(np.clip(16 * 224**2 // (shape[1] * shape[2]), 4, 128))
        self._compile, self._eager = compile_graph, eager
        self._compiled: Run | None = None
        self._pictures_so_far = 0
        self._lock = threading.Lock()

    def expect(self, pictures: int) -> None:
        """Get ready for this many pictures."""
        with self._lock:
            pays = not self._eager or self._pictures_so_far + pictures > _WORTH_COMPILING
            if pictures and pays and not self._compiled:
                self._compiled = self._compile()

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Return the network's outputs."""
        self.expect(len(inputs))
        with self._lock:
            self._pictures_so_far += len(inputs)
            results = [self._run(inputs[span]) for span in spans(len(inputs), self.batch_size)]
        return concatenated(results)

    def _run(self, batch: np.ndarray) -> list[np.ndarray]:
        if not self._compiled:
            assert self._eager
            return self._eager(batch)
        # oneDNN prepares, and keeps, a copy of the weights for each batch size: use only a few.
        sizes = (1, 2, 4, 8, 16, self.batch_size)
        size = min(each for each in sizes if each >= len(batch))
        if len(batch) <= 0.75 * size <= 12:
            first = max(each for each in sizes if each < size)
            return concatenated([self._run(batch[:first]), self._run(batch[first:])])
        padded = batch if size == len(batch) else np.resize(batch, (size, *batch.shape[1:]))
        return [output[: len(batch)] for output in self._compiled(np.ascontiguousarray(padded))]


def layer_backend(layer: "nn.Layer", shape: tuple[int, ...], device: str = "cpu") -> Backend:
    """Run a Layer: as it is for a few pictures or on a GPU, and else as a compiled graph."""
    import paddle

    from paddlecls._cpu_ops import faster
    from paddlecls.models.layers import evaluating

    def eager(batch: np.ndarray) -> list[np.ndarray]:
        with using_paddle(device), evaluating(layer), faster(layer):
            outputs = layer(paddle.to_tensor(batch))
        return [each.numpy() for each in (outputs if isinstance(outputs, list) else [outputs])]

    def compile_graph() -> Run:
        if device != "cpu":
            return eager
        with using_paddle(device), traced(layer, shape) as folder:
            return Predictor(folder)

    return Backend(shape, compile_graph, eager)


def bfloat16_backend(layer: "nn.Layer", shape: tuple[int, ...]) -> Backend:
    """Run a Layer about twice as fast, to two significant digits. See `runtime.has_bfloat16`."""

    def compile_graph() -> Run:
        with using_paddle("cpu"), traced(layer, shape) as folder:
            return Predictor(folder, bfloat16=True)

    return Backend(shape, compile_graph)


def graph_backend(
    graph: Graph, shape: tuple[int, ...], origin: object, onednn: bool, device: str = "cpu"
) -> Backend:
    """Run a graph that came from the file `origin`."""
    return Backend(shape, lambda: Predictor.of(graph, origin, onednn))


def open_onnx(path: Path, device: str = "cpu") -> tuple[Run, dict[str, str]]:
    """Open an ONNX file with ONNX Runtime, and return its metadata too."""
    try:
        import onnxruntime
    except ImportError as error:
        raise InputError(
            "ONNX needs an extra. In paddlecls's folder, run: pip install '.[onnx]'"
        ) from error
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = cores(), 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # cores also decode
    try:
        session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # its errors share no base class
        raise InputError(
            f"{path} is not a whole ONNX model ({error!s:.200}). Copy it again."
        ) from error
    metadata = session.get_modelmeta().custom_metadata_map
    return lambda batch: session.run(None, {"x": batch}), metadata
