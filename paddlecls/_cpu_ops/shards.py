"""Sharing a tensor's memory with numpy, and working through a batch in shards on all cores."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

import numpy as np
import paddle
from paddle import Tensor

from paddlecls.parallel import after_fork, cores, spans
from paddlecls.runtime import set_math_threads

Result = TypeVar("Result")
CACHE_FLOATS = 300_000  # about what stays in one core's own cache


class _Memory:
    """Keeps a tensor alive while numpy uses it. Older numpy's from_dlpack would be read-only."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "shape": tuple(tensor.shape),
            "typestr": {paddle.float32: "=f4", paddle.int32: "=i4"}[tensor.dtype],
        }


def array(tensor: Tensor) -> np.ndarray:
    """View a tensor as an array."""
    return np.asarray(_Memory(tensor.detach().contiguous()))


def tensor(values: np.ndarray) -> Tensor:
    """View an array as a tensor, for use within one operation.

    Paddle tracks such views by address, and never frees the older of two at the same one. So
    whatever is handed on to another operation comes from `blank` instead.
    """
    return paddle.from_dlpack(np.ascontiguousarray(values))


def blank(*shape: int) -> tuple[Tensor, np.ndarray]:
    """Return a new tensor, and the array through which to fill it."""
    made = paddle.empty(list(shape), "float32")
    return made, array(made)


def product(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> Tensor:
    """Multiply stacks of matrices, without the checks that paddle.matmul makes in Python."""
    return paddle._C_ops.matmul(a, b, flip_a, flip_b)


def total(parts: list[np.ndarray]) -> np.ndarray:
    """Add up the shards' results, into the first."""
    for part in parts[1:]:
        parts[0] += part
    return parts[0]


def is_plain(*tensors: Tensor | None) -> bool:
    """Tell whether these are float32 in the CPU's memory, and are to be computed with as such."""
    return not paddle.amp.is_autocast_enabled() and all(
        each is None or (each.dtype == paddle.float32 and each.place.is_cpu_place())
        for each in tensors
    )


def is_float_batch(x: Tensor, *parameters: Tensor | None) -> bool:
    """Tell whether `x` and a layer's parameters are what the stand-ins are written for."""
    return x.ndim == 4 and 0 not in x.shape and is_plain(x, *parameters)


def fitting(batch: Tensor) -> int:
    """Return how many of a batch's pictures stay in a core's cache."""
    return CACHE_FLOATS // math.prod(batch.shape[1:])


def each_shard(work: Callable[[slice], Result], count: int, size: int) -> list[Result]:
    """Call `work` on even slices of at most `size`.

    The slices do not depend on the number of cores, so neither does the result.
    """
    pieces = -(-count // max(1, size))
    shards = spans(count, -(-count // (pieces + pieces % 2 if pieces > 1 else 1)))
    results: dict[int, Result] = {}
    waiting = iter(list(enumerate(shards)))

    def drain() -> None:
        # numpy would copy rows shorter than its buffer through it, which doubles their cost.
        usual = np.setbufsize(1024)
        try:
            with np.errstate(all="ignore"):  # a diverging run is reported by its loss
                for at, shard in waiting:
                    results[at] = work(shard)
        finally:
            np.setbufsize(usual)

    set_math_threads(1 if len(shards) > 1 else cores())
    helpers = [_pool().submit(drain) for _ in range(min(cores(), len(shards)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            helper.result()
        set_math_threads(cores())
    return [results[at] for at in range(len(shards))]


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(cores() - 1)


after_fork(_pool.cache_clear)  # its threads stay behind in the parent
