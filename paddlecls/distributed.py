"""The processes that `paddle.distributed.launch` started. Alone, every call here does nothing."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from paddle import Tensor, nn


def size() -> int:
    """Return the number of processes."""
    return int(os.environ.get("PADDLE_TRAINERS_NUM", "1"))


def rank() -> int:
    """Return this process's number."""
    return int(os.environ.get("PADDLE_TRAINER_ID", "0")) if size() > 1 else 0


def is_leader() -> bool:
    """Tell whether this is the one process that writes."""
    return rank() == 0


@cache
def _join() -> None:
    import paddle

    paddle.distributed.init_parallel_env()


def own_share(rows: np.ndarray) -> np.ndarray:
    """Return this process's rows. Unlike DistributedBatchSampler, it repeats none."""
    return rows[rank() :: size()]


def summed(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Add float arrays up over the processes, in one message."""
    if size() == 1:
        return list(arrays)
    import paddle

    _join()
    flat = paddle.to_tensor(np.concatenate([np.ravel(each) for each in arrays], dtype=np.float32))
    paddle.distributed.all_reduce(flat)
    pieces = np.split(flat.numpy(), np.cumsum([each.size for each in arrays])[:-1])
    return [piece.reshape(each.shape) for piece, each in zip(pieces, arrays, strict=True)]


def shared_out(
    work: Callable[[np.ndarray], list[np.ndarray]], rows: np.ndarray
) -> list[np.ndarray]:
    """Let each process do `work` for its own rows, and give every process all the results."""
    if size() == 1 or len(rows) < size():
        return work(rows)
    results = work(own_share(rows))
    spread = [np.zeros((len(rows), *each.shape[1:]), np.float32) for each in results]
    for whole, own in zip(spread, results, strict=True):
        own_share(whole)[...] = own
    return summed(spread)


def share_gradients(layer: "nn.Layer", figures: np.ndarray) -> np.ndarray:
    """Give every process the sum of all gradients, and return the sum of a step's `figures`."""
    if size() == 1:
        return figures
    import paddle

    learning = [p for p in layer.parameters() if not p.stop_gradient]
    own = [np.zeros(p.shape, np.float32) if p.grad is None else p.grad.numpy() for p in learning]
    figures, *gradients = summed([figures, *own])
    for parameter, gradient in zip(learning, gradients, strict=True):
        parameter.grad = paddle.to_tensor(gradient)
    return figures


def share_statistics(state: "Sequence[tuple[str, Tensor]]") -> None:
    """BatchNorm's statistics drift apart between processes: give each their mean."""
    statistics = [tensor for name, tensor in state if name.endswith(("._mean", "._variance"))]
    if size() > 1 and statistics:
        for tensor, total in zip(statistics, summed([t.numpy() for t in statistics]), strict=True):
            tensor.set_value(total / size())
