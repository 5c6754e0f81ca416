"""Paddle's start-up: checking the installation, tuning the process, and choosing the device."""

import ctypes
import os
import platform
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import metadata
from pathlib import Path

from paddlecls.errors import InputError
from paddlecls.parallel import cores

OLDEST_PADDLE = (3, 3)
_PADDLE_LOCK = threading.RLock()
_WHEELS = ("paddlepaddle", "paddlepaddle-gpu")
# glibc's mallopt parameters, by the environment variable through which a user would set them.
_MALLOC_SETTINGS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 1 << 30),
    "MALLOC_MMAP_MAX_": (-4, 0),
    "MALLOC_ARENA_MAX": (-8, 1),
}


@cache
def start_paddle() -> None:
    """Import Paddle quietly, tuned for this CPU. Safe to call after Paddle was imported."""
    check_wheels(installed_versions(_WHEELS))
    os.environ.setdefault("GLOG_minloglevel", "2")
    os.environ.setdefault("KMP_BLOCKTIME", "1")  # idle math threads would spin for 200 ms
    if mkl_code := mkl_cpu_type(_cpu_description()):
        os.environ.setdefault("MKL_DEBUG_CPU_TYPE", mkl_code)
    _keep_freed_memory()
    warnings.filterwarnings("ignore", message=".*(No ccache found|we now always track)")

    # Paddle warns about any value but 1, and overwrites an unset one for every later library.
    threads = os.environ.pop("OMP_NUM_THREADS", None)
    try:
        import paddle  # noqa: F401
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
def using_paddle(device: str) -> Iterator[None]:
    """Hold Paddle for this thread, on `device`, and leave its device as it was.

    The device, the flags and the program being traced belong to the whole process, so whatever
    builds, runs or traces a Layer does it in here.
    """
    start_paddle()
    import paddle

    with _PADDLE_LOCK:
        before = paddle.get_device()
        paddle.set_device(device)
        try:
            yield
        finally:
            paddle.set_device(before)


def on_cpu() -> bool:
    """Tell whether Paddle's current device is the CPU."""
    import paddle

    return bool(paddle.get_device() == "cpu")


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
