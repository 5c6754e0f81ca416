"""Static graphs: tracing a Layer into one, and running one with Paddle Inference."""

import json
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from paddlecls.errors import InputError
from paddlecls.inference import pir
from paddlecls.parallel import cores
from paddlecls.runtime import ignoring, set_math_threads, using_paddle

if TYPE_CHECKING:
    from paddle import nn

PROGRAM_FILE = "inference.json"
PARAMETERS_FILE = "inference.pdiparams"
_FIRST_GPU_MEGABYTES = 256  # the pool grows as needed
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

    def check(self) -> None:
        """Raise ValueError unless both files are whole, and do arithmetic and nothing else."""
        json.loads(self.program, object_hook=_refuse_side_effects)
        try:
            pir.parameters(pir.operations(self.program), self.parameters)
        except (LookupError, TypeError, AttributeError) as error:
            raise ValueError("it is not one of Paddle's programs") from error

    def write(self, folder: Path) -> None:
        """Write the two files into a folder."""
        (folder / PROGRAM_FILE).write_bytes(self.program)
        (folder / PARAMETERS_FILE).write_bytes(self.parameters)


def trace(layer: "nn.Layer", shape: tuple[int, ...], device: str = "cpu") -> Graph:
    """Return the graph of a layer whose weights are on `device`. Its input 'x' is any batch."""
    with using_paddle(device), ignoring(""):
        makers = {type(each).__module__.partition(".")[0] for each in layer.sublayers(True)}
        if makers <= {"paddle", "paddlecls"}:
            return _traced(layer, shape, rewrite=False)
        # Plain tracing is a second quicker, but it fails on a user's `x.shape[0]` or `if`, and
        # silently drops their `x[0] = 1`.
        for rewrite in (False, True):
            try:
                graph = _traced(layer, shape, rewrite)
                if _is_faithful(graph, layer, shape, device):
                    return graph
                reason = "the graph answers differently, as after an operation in place"
            except InputError:
                raise
            except Exception as error:  # the user's code may raise anything
                reason = (str(error).strip() or repr(error)).splitlines()[-1].strip()
    raise InputError(
        f"This network cannot be saved as a graph ({reason:.200}). "
        "Its forward may use only what paddle.jit.to_static supports."
    )


def _traced(layer: "nn.Layer", shape: tuple[int, ...], rewrite: bool) -> Graph:
    import paddle

    from paddlecls._cpu_ops import traceable
    from paddlecls.models.layers import evaluating

    class Entry(paddle.nn.Layer):
        def __init__(self) -> None:
            super().__init__()
            self.layer = layer

        def forward(self, x: paddle.Tensor) -> Any:
            return self.layer(x)

        if not rewrite:
            forward = paddle.jit.not_to_static(forward)

    entry, spec = Entry(), paddle.static.InputSpec([None, *shape], "float32", "x")
    with evaluating(entry), traceable(layer), ascii_scratch() as folder:
        static = paddle.jit.to_static(entry, input_spec=[spec], full_graph=True, backend=None)
        static.forward.concrete_program_specify_input_spec()  # so what fails below is the disk
        try:
            paddle.jit.save(static, str(folder / Path(PROGRAM_FILE).stem))
            (folder / PARAMETERS_FILE).touch()  # a layer need not have any
            graph = Graph.read(folder)
            # On a full disk Paddle leaves short files, and says nothing.
            pir.parameters(pir.operations(graph.program), graph.parameters)
        except (OSError, RuntimeError, ValueError) as error:
            raise _unwritable(folder) from error
    return graph


def _is_faithful(graph: Graph, layer: "nn.Layer", shape: tuple[int, ...], device: str) -> bool:
    """Tell whether the graph answers as the layer does, as far as the layer repeats itself."""
    batch = np.random.default_rng(0).standard_normal((2, *shape), np.float32)
    first, second = (run_layer(layer, batch, device) for _ in range(2))
    found = Predictor(graph, device, onednn=False)(batch)
    return len(found) == len(first) and all(
        not np.array_equal(one, other)
        or (one.shape == ours.shape and np.allclose(one, ours, 1e-3, 1e-3 * np.abs(one).max()))
        for one, other, ours in zip(first, second, found, strict=True)
    )


def run_layer(layer: "nn.Layer", batch: np.ndarray, device: str) -> list[np.ndarray]:
    """Return the outputs of the Layer itself."""
    with using_paddle(device):
        import paddle

        from paddlecls._cpu_ops import faster
        from paddlecls.models.layers import evaluating

        with evaluating(layer), faster(layer):
            return [each.numpy() for each in paddle.utils.flatten(layer(paddle.to_tensor(batch)))]


class Predictor:
    """Paddle Inference, on all cores or on one GPU."""

    def __init__(
        self, graph: Graph, device: str = "cpu", onednn: bool = True, bfloat16: bool = False
    ) -> None:
        self._device = device
        # Paddle prints a line on standard output for each mean that it offers to oneDNN.
        for_onednn = pir.without_means(graph.program) if onednn and device == "cpu" else None
        # It reads these graphs only from files: given them in memory, it crashes.
        with using_paddle(device), ascii_scratch() as folder:
            from paddle import inference

            try:
                Graph(for_onednn or graph.program, graph.parameters).write(folder)
            except OSError as error:
                raise _unwritable(folder) from error
            options = inference.Config(str(folder / PROGRAM_FILE), str(folder / PARAMETERS_FILE))
            options.disable_glog_info()
            if device == "cpu":
                options.disable_gpu()
            else:
                options.enable_use_gpu(_FIRST_GPU_MEGABYTES, int(device.partition(":")[2]))
            (options.enable_mkldnn if for_onednn else options.disable_mkldnn)()
            if not onednn:  # it never ends on a user's Layer that runs one deep branch twice
                options.delete_pass("common_subexpression_elimination_pass")
            if for_onednn and bfloat16:
                options.enable_mkldnn_bfloat16()
            options.set_cpu_math_library_num_threads(cores())
            self._predictor = inference.create_predictor(options)

    @classmethod
    def of(cls, graph: Graph, origin: object, onednn: bool, device: str = "cpu") -> "Predictor":
        """Run a graph from a file, which may do arithmetic and nothing else."""
        try:
            graph.check()
            return cls(graph, device, onednn)
        except (ValueError, RuntimeError, LookupError) as error:
            raise InputError(
                f"{origin} holds a graph that cannot be run ({error!s:.200}). Copy it again."
            ) from error

    def __call__(self, batch: np.ndarray) -> list[np.ndarray]:
        """Return the graph's outputs."""
        predictor = self._predictor
        with using_paddle(self._device):
            predictor.get_input_handle("x").copy_from_cpu(batch)
            predictor.run()
            set_math_threads(cores())  # a run leaves the whole process with one
            names = predictor.get_output_names()
            return [predictor.get_output_handle(name).copy_to_cpu() for name in names]


def _refuse_side_effects(node: dict[str, Any]) -> None:
    operation = node.get("#")
    if isinstance(operation, str) and any(word in operation for word in _NOT_ARITHMETIC):
        raise ValueError(f"it uses the operation {operation}")


@contextmanager
def ascii_scratch() -> Iterator[Path]:
    """Yield a passing folder that C++ libraries can open, which on Windows means an ASCII one."""
    places = [tempfile.gettempdir()]
    if sys.platform == "win32":
        # The usual one has the account's name in it. Every account may make folders in these.
        places.append(os.path.join(os.environ.get("SYSTEMROOT", r"C:\Windows"), "Temp"))
        places += [os.environ[name] for name in ("PROGRAMDATA", "PUBLIC") if name in os.environ]
        places = [place for place in places if place.isascii()]
    for place in places:
        # Not mkdtemp, which on Windows tries for ever where it may not write.
        folder = Path(place, f"paddlecls-{secrets.token_hex(8)}")
        with suppress(OSError):
            folder.mkdir(mode=0o700)
            break
    else:
        raise InputError(
            f"Paddle cannot use the temporary folder {tempfile.gettempdir()}. Set the variable "
            "TMPDIR to a folder that you may write to, with only English letters in its path."
        )
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _unwritable(folder: Path) -> InputError:
    return InputError(
        f"The network's graph could not be written in {folder.parent}. "
        "Free some space there, or set the variable TMPDIR to a folder on another disk."
    )
