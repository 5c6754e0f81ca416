"""Convolution as the product of the filters with a matrix of the input's windows."""

from collections.abc import Callable

import numpy as np
from paddle import Tensor

from paddlecls._cpu_ops.columns import Plan
from paddlecls._cpu_ops.shards import array, each_shard, product, tensor, total


class Direct:
    """One batch's convolution, laid out by a Plan."""

    def __init__(self, plan: Plan, weight: np.ndarray) -> None:
        self.output, self.shard_size = plan.output, plan.shard_size
        self._plan, self._weight = plan, plan.filters(weight)

    def convolver(self, x: np.ndarray, y: np.ndarray) -> Callable[[slice], None]:
        """Return what fills a shard of `y`."""
        plan, filters = self._plan, self._grouped(self._weight)

        def convolve(shard: slice) -> None:
            plan.unflatten(array(product(filters, tensor(plan.columns(x[shard])))), y, shard)

        return convolve

    def gradients(self, x: np.ndarray, dy: np.ndarray, dx: np.ndarray | None) -> np.ndarray:
        """Fill `dx`, and return the weight's gradient."""
        plan = self._plan
        if dx is not None and plan.is_worth_mirroring:
            return self._mirrored_gradients(x, dy, dx)
        filters = self._grouped(self._weight)

        def differentiate(shard: slice) -> np.ndarray:
            gradient = tensor(plan.flattened(dy, shard))
            if dx is not None:
                plan.scatter(array(product(filters, gradient, flip_a=True)), dx[shard])
            return _over_pictures(gradient, tensor(plan.columns(x[shard])))

        found = total(each_shard(differentiate, len(x), plan.shard_size))
        return plan.by_weight(found.reshape(self._weight.shape))

    def _mirrored_gradients(self, x: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> np.ndarray:
        """The same, where input and output are alike: the columns of `dy` then serve for both."""
        plan, filters = self._plan, self._grouped(self._mirrored(self._weight))

        def differentiate(shard: slice) -> np.ndarray:
            columns = tensor(plan.columns(dy[shard]))
            plan.unflatten(array(product(filters, columns)), dx, shard)
            return _over_pictures(tensor(plan.flattened(x, shard)), columns)

        found = total(each_shard(differentiate, len(x), plan.shard_size))
        return self._mirrored(found.reshape(self._weight.shape))

    def _grouped(self, weight: np.ndarray) -> Tensor:
        return tensor(weight.reshape(1, self._plan.groups, len(weight) // self._plan.groups, -1))

    def _mirrored(self, weight: np.ndarray) -> np.ndarray:
        """Exchange each group's inputs and outputs, and turn each kernel round."""
        grouped = weight.reshape(self._plan.groups, weight.shape[1], weight.shape[1], -1)
        return grouped.transpose(0, 2, 1, 3)[..., ::-1].reshape(weight.shape)


def _over_pictures(rows: Tensor, columns: Tensor) -> np.ndarray:
    stack = array(product(rows, columns, flip_b=True))
    return np.asarray(stack.sum(0) if len(stack) > 1 else stack[0])
