"""Paddle's start-up: checking the installation, tuning the process, and choosing the device."""

import ctypes
import logging
import os
import platform
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from paddlecls.errors import InputError
from paddlecls.parallel import after_fork, cores

OLDEST_PADDLE = (3, 3)
_WHEELS = ("paddlepaddle", "paddlepaddle-gpu")
# glibc's mallopt parameters, by the environment variable through which a user would set them.
_MALLOC_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 1 << 30),
    "MALLOC_MMAP_MAX_": (-4, 0),
    "MALLOC_ARENA_MAX": (-8, 1),
}
# The same weights from the same seed, and float32 as exact as a CPU's and an export's.
_GPU_FLAGS = {
    "FLAGS_cudnn_deterministic": True,
    "FLAGS_cudnn_exhaustive_search": False,
    "FLAGS_cudnn_allow_tf32": False,
}
_paddle_lock = threading.RLock()


def _renew_lock() -> None:
    """A forked child has only one thread, and must not wait for its parent's others."""
    global _paddle_lock
    _paddle_lock = threading.RLock()


after_fork(_renew_lock)


@cache
def start_paddle() -> None:
    """Import Paddle quietly, tuned for this CPU. Safe to call after Paddle was imported."""
    check_wheels(installed_versions(_WHEELS))
    os.environ.setdefault("GLOG_minloglevel", "2")
    os.environ.setdefault("KMP_BLOCKTIME", "1")  # idle math threads would spin for 200 ms
    if mkl_code := mkl_cpu_type(_cpu_description()):
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", mkl_code)
    _keep_freed_memory()

    # Paddle warns about any value but 1, and overwrites an unset one for every later library.
    threads = os.environ.pop("OMP_NUM_THREADS", None)
    try:
        with ignoring("No ccache found"), _keeping_root_logger():
            import paddle  # noqa: F401
    except (ImportError, OSError) as error:
        if sys.platform == "win32" and (missing := _missing_windows_libraries()):
            raise InputError(
                f"Paddle needs {', '.join(missing)}, from Microsoft's Visual C++ Redistributable. "
                "Install https://aka.ms/vs/17/release/vc_redist.x64.exe, then try again."
            ) from error
        raise
    finally:
        os.environ.pop("OMP_NUM_THREADS", None)
        if threads is not None:
            os.environ["OMP_NUM_THREADS"] = threads
    set_math_threads(cores())


def set_math_threads(count: int) -> None:
    """Set how many threads one matrix product may use."""
    import paddle

    paddle.base.core.set_num_threads(count)


def resolve_device(wanted: str = "auto") -> str:
    """Return 'cpu' or 'gpu:N' for `wanted` (auto, cpu, gpu or gpu:N)."""
    start_paddle()
    import paddle

    gpus = paddle.device.cuda.device_count() if paddle.device.is_compiled_with_cuda() else 0
    if wanted == "cpu" or (wanted == "auto" and not gpus):
        return "cpu"
    number = int(wanted.partition(":")[2] or paddle.distributed.ParallelEnv().device_id)
    if number >= gpus:
        raise InputError(
            f"device is '{wanted}', but this Paddle sees {gpus} GPUs. "
            "Use -o device=auto, or install paddlepaddle-gpu as the README describes."
        )
    return f"gpu:{number}"


@contextmanager
def using_paddle(device: str | None) -> Iterator[str]:
    """Hold Paddle for this thread, on `device` or else its present one, and leave it as it was.

    The device, the flags and the program being traced belong to the whole process, so whatever
    builds, runs or traces a Layer does it in here, and never waits there for a thread that does.
    """
    start_paddle()
    import paddle

    with _paddle_lock, ExitStack() as undo:
        before = paddle.get_device()
        undo.callback(paddle.set_device, before)
        device = device or before
        place = paddle.set_device(device)
        # A thread that first met Paddle while another was tracing finds itself in static mode.
        if not paddle.in_dynamic_mode():
            undo.enter_context(paddle.base.dygraph.guard(place))
        if device != "cpu":
            undo.enter_context(flags(_GPU_FLAGS))
        undo.enter_context(ignoring("When training, we now always track"))
        yield device


@contextmanager
def flags(wanted: dict[str, Any]) -> Iterator[None]:
    """Set those of these flags that this build of Paddle has, inside `using_paddle`."""
    import paddle

    known = {name: to for name, to in wanted.items() if paddle.base.core.globals().is_public(name)}
    before = paddle.get_flags(list(known))
    paddle.set_flags(known)
    try:
        yield
    finally:
        paddle.set_flags(before)


@contextmanager
def ignoring(message: str) -> Iterator[None]:
    """Drop Paddle's own warnings that start with `message`, for a while.

    `warnings.catch_warnings` would also undo what other threads do to the filters meanwhile.
    """
    entry = ("ignore", re.compile(message), Warning, re.compile(r"paddle\."), 0)
    filters: Any = warnings.filters
    filters.insert(0, entry)
    try:
        yield
    finally:
        with suppress(ValueError):
            filters.remove(entry)


def has_bfloat16() -> bool:
    """Tell whether the CPU has instructions for bfloat16 products."""
    start_paddle()
    import paddle

    return bool(paddle.base.core.supports_bfloat16_fast_performance())


def check_wheels(versions: dict[str, str]) -> None:
    """Refuse an installation of Paddle that cannot work, and say how to repair it."""
    oldest = ".".join(map(str, OLDEST_PADDLE))
    if len(versions) > 1:
        raise InputError(
            "paddlepaddle and paddlepaddle-gpu are both installed, and they overwrite each other. "
            "Run 'pip uninstall -y paddlepaddle paddlepaddle-gpu', then install only one again."
        )
    for wheel, version in versions.items():
        release = tuple(int(part) for part in version.split(".")[:2])
        if (0, 0) < release < OLDEST_PADDLE:  # a build from source calls itself 0.0.0
            raise InputError(
                f"{wheel} {version} is too old. Install {wheel} {oldest} or newer: "
                "https://www.paddlepaddle.org.cn/install/quick gives the command for your machine."
            )


def mkl_cpu_type(cpuinfo: str) -> str | None:
    """Return MKL's code for the widest instructions of an AMD CPU, where MKL would use none."""
    words = set(cpuinfo.split())
    if "AuthenticAMD" not in words:
        return None
    if {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"} <= words:
        return "7"
    return "5" if {"avx2", "fma", "bmi2"} <= words else None


def installed_versions(names: tuple[str, ...]) -> dict[str, str]:
    """Return the version of each of these distributions that is installed."""
    return {name: found.version for name in names for found in metadata.distributions(name=name)}


@contextmanager
def _keeping_root_logger() -> Iterator[None]:
    """Importing Paddle gives the root logger a handler, and lowers its level to INFO."""
    root = logging.getLogger()
    level, handlers = root.level, list(root.handlers)
    try:
        yield
    finally:
        root.setLevel(level)
        for handler in set(root.handlers).difference(handlers):
            root.removeHandler(handler)


def _missing_windows_libraries() -> list[str]:
    missing = []
    for name in ("VCOMP140.DLL", "MSVCP140.DLL", "VCRUNTIME140_1.DLL"):
        try:
            ctypes.CDLL(name)
        except OSError:
            missing.append(name)
    return missing


def _cpu_description() -> str:
    if sys.platform != "linux":
        return ""  # the setting is unmeasured elsewhere, and a wrong one crashes
    with Path("/proc/cpuinfo").open(encoding="utf-8") as file:
        return file.read(8192)


def _keep_freed_memory() -> None:
    """Stop glibc from handing every large tensor back to the system and faulting it in again."""
    if platform.libc_ver()[0] != "glibc" or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return
    for variable, (parameter, value) in _MALLOC_SETTINGS.items():
        if variable not in os.environ:
            ctypes.CDLL(None).mallopt(parameter, value)
