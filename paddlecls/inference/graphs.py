"""Static graphs: tracing a Layer into one, and running one with Paddle Inference."""

import json
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from paddlecls.errors import InputError
from paddlecls.parallel import cores
from paddlecls.runtime import start_paddle, using_paddle

if TYPE_CHECKING:
    from paddle import nn

PROGRAM_FILE = "inference.json"
PARAMETERS_FILE = "inference.pdiparams"
_NOT_ARITHMETIC = (
    "save",
    "load",
    "py_func",
    "pylayer",
    "print",
    "read_file",
    "custom_op",
    "run_program",
)


class Graph(NamedTuple):
    """The bytes of Paddle's two files."""

    program: bytes
    parameters: bytes

    @classmethod
    def read(cls, folder: Path) -> "Graph":
        """Read the two files of a folder."""
        return cls((folder / PROGRAM_FILE).read_bytes(), (folder / PARAMETERS_FILE).read_bytes())

    def write(self, folder: Path) -> None:
        """Write the two files into a folder."""
        (folder / PROGRAM_FILE).write_bytes(self.program)
        (folder / PARAMETERS_FILE).write_bytes(self.parameters)


@contextmanager
def traced(layer: "nn.Layer", shape: tuple[int, ...]) -> Iterator[Path]:
    """Yield a passing folder with the layer's graph, whose input 'x' has a free batch size."""
    import paddle

    from paddlecls._cpu_ops import traceable

    class Entry(paddle.nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.layer = layer

        # Plain tracing: rewriting every function's source first would take a second.
        @paddle.jit.not_to_static
        def forward(self, x: paddle.Tensor) -> Any:
            return self.layer(x)

    entry = Entry()
    entry.eval()
    spec = paddle.static.InputSpec([None, *shape], "float32", "x")
    with tempfile.TemporaryDirectory() as folder:
        with ascii_path(Path(folder)) as plain, traceable(layer), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            static = paddle.jit.to_static(entry, input_spec=[spec], full_graph=True)
            paddle.jit.save(static, str(plain / Path(PROGRAM_FILE).stem))
        yield Path(folder)


def trace(layer: "nn.Layer", shape: tuple[int, ...], device: str = "cpu") -> Graph:
    """Return the graph of a layer whose weights are on `device`."""
    with using_paddle(device), traced(layer, shape) as folder:
        return Graph.read(folder)


class Predictor:
    """Paddle Inference, on all cores."""

    def __init__(self, folder: Path, onednn: bool = True, bfloat16: bool = False) -> None:
        start_paddle()
        from paddle import inference

        with ascii_path(folder) as plain, silenced():
            options = inference.Config(str(plain / PROGRAM_FILE), str(plain / PARAMETERS_FILE))
            options.disable_gpu()
            (options.enable_mkldnn if onednn else options.disable_mkldnn)()
            if bfloat16:
                options.enable_mkldnn_bfloat16()
            options.disable_glog_info()
            options.set_cpu_math_library_num_threads(cores())
            self._predictor = inference.create_predictor(options)

    @classmethod
    def of(cls, graph: Graph, origin: object, onednn: bool) -> "Predictor":
        """Run a graph from a file, which may do arithmetic and nothing else."""
        try:
            json.loads(graph.program, object_hook=_refuse_side_effects)
            with tempfile.TemporaryDirectory() as folder:
                graph.write(Path(folder))
                return cls(Path(folder), onednn)
        except (ValueError, RuntimeError) as error:
            raise InputError(
                f"{origin} holds a graph that cannot be run ({error!s:.200}). Copy it again."
            ) from error

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        """Return the graph's outputs."""
        predictor = self._predictor
        predictor.get_input_handle("x").copy_from_cpu(batch)
        predictor.run()
        return [
            predictor.get_output_handle(name).copy_to_cpu() for name in predictor.get_output_names()
        ]


def _refuse_side_effects(node: dict[str, Any]) -> None:
    operation = node.get("#")
    if isinstance(operation, str) and any(word in operation for word in _NOT_ARITHMETIC):
        raise ValueError(f"it uses the operation {operation}")


@contextmanager
def ascii_path(folder: Path) -> Iterator[Path]:
    """Yield an ASCII way to name `folder`: on Windows, Paddle's C++ opens no other."""
    if str(folder).isascii():
        yield folder
        return
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield Path()
    finally:
        os.chdir(before)


@contextmanager
def silenced() -> Iterator[None]:
    """Drop what C++ prints meanwhile, which would spoil JSON on standard output."""
    sys.stdout.flush()
    kept = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for stream in kept:
                os.dup2(nowhere.fileno(), stream)
        yield
    finally:
        sys.stdout.flush()
        for stream, copy in kept.items():
            os.dup2(copy, stream)
            os.close(copy)
