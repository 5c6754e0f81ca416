"""Ways to run a network on batches of arrays, behind one interface."""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from paddlecls.arrays import concatenated
from paddlecls.console import warn
from paddlecls.errors import InputError
from paddlecls.inference.graphs import Graph, Predictor, run_layer, trace
from paddlecls.parallel import cores, spans
from paddlecls.runtime import using_paddle

if TYPE_CHECKING:
    from paddle import nn

Run = Callable[[np.ndarray], list[np.ndarray]]
_CUDA = "CUDAExecutionProvider"
_LARGE_PARAMETERS = 80_000_000
_WORTH_COMPILING = 24  # pictures; compiling takes about as long as that many do without it


class Backend:
    """Runs a network on any number of pictures, for any number of threads.

    It has no lock of its own, which could deadlock against Paddle's: what it runs takes that one.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        compile_graph: Callable[[], Run],
        eager: Run | None = None,
        is_large: bool = False,
    ) -> None:
        """`eager` serves until enough pictures have come for `compile_graph` to pay."""
        self.batch_size = int(np.clip(16 * 224**2 // (shape[1] * shape[2]), 4, 128))
        if is_large:  # each batch size keeps a copy of the weights, and small ones are as quick
            self.batch_size = 4
        self._compile, self._eager = compile_graph, eager
        self._compiled: Run | None = None
        self._pictures_so_far = 0

    def expect(self, pictures: int) -> None:
        """Get ready for this many pictures."""
        pays = not self._eager or self._pictures_so_far + pictures > _WORTH_COMPILING
        if pictures and pays and not self._compiled:
            self._compiled = self._compile()

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        """Return the network's outputs."""
        self.expect(len(inputs))
        self._pictures_so_far += len(inputs)
        batches = spans(len(inputs), self.batch_size)
        return concatenated([self._run(inputs[span]) for span in batches])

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
    """Run a Layer whose weights are on `device`: on a CPU, compiled once that pays."""
    eager = partial(run_layer, layer, device=device)
    if device != "cpu":
        return Backend(shape, lambda: eager)
    return Backend(
        shape, _once(lambda: Predictor(trace(layer, shape)), device), eager, _is_large(layer)
    )


def bfloat16_backend(layer: "nn.Layer", shape: tuple[int, ...]) -> Backend:
    """Run a Layer about twice as fast, to two significant digits. See `runtime.has_bfloat16`."""
    return Backend(
        shape,
        _once(lambda: Predictor(trace(layer, shape), bfloat16=True), "cpu"),
        None,
        _is_large(layer),
    )


def graph_backend(
    graph: Graph, shape: tuple[int, ...], origin: object, onednn: bool, device: str = "cpu"
) -> Backend:
    """Run a graph that came from the file `origin`."""
    return Backend(shape, _once(lambda: Predictor.of(graph, origin, onednn, device), device))


def parameter_count(layer: "nn.Layer") -> int:
    """Count as paddle.summary does."""
    with using_paddle(None):  # even listing parameters fails while another thread traces
        return sum(int(np.prod(each.shape)) for each in layer.parameters())


def _is_large(layer: "nn.Layer") -> bool:
    return parameter_count(layer) > _LARGE_PARAMETERS


def _once(compile_graph: Callable[[], Run], device: str) -> Callable[[], Run]:
    """Let threads that ask at the same time share one compilation."""
    compiled = cache(compile_graph)

    def in_turn() -> Run:
        with using_paddle(device):
            return compiled()

    return in_turn


def open_onnx(model: bytes, origin: object, device: str = "cpu") -> tuple[Run, dict[str, str]]:
    """Open an ONNX model that came from the file `origin`, and return its metadata too."""
    try:
        import onnxruntime
    except ImportError as error:
        raise onnx_is_missing(error) from error
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = cores(), 4
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # cores also decode
    providers: list[Any] = ["CPUExecutionProvider"]
    if device != "cpu" and _CUDA in onnxruntime.get_available_providers():
        number = int(device.partition(":")[2] or 0)
        providers.insert(0, (_CUDA, {"device_id": number, "use_tf32": 0}))
    try:
        session = onnxruntime.InferenceSession(model, options, providers)
    except Exception as error:  # its errors share no base class
        raise InputError(
            f"{origin} is not a whole ONNX model ({error!s:.200}). Copy it again."
        ) from error
    if device.startswith("gpu") and _CUDA not in session.get_providers():
        warn(f"{origin} runs on the CPU. For {device}, install onnxruntime-gpu, not onnxruntime.")
    metadata = session.get_modelmeta().custom_metadata_map
    return lambda batch: session.run(None, {"x": batch}), metadata


def onnx_is_missing(error: ImportError) -> InputError:
    """Say what to install, by a command that leaves a GPU's Paddle alone."""
    return InputError(f"ONNX needs two packages ({error}). Run: pip install onnx onnxruntime")
