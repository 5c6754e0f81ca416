"""3×3 convolution with a quarter of the multiplications: Winograd's F(4×4, 3×3).

Each 6×6 window and each kernel is turned into 36 values, whose products give 4×4 outputs. The
tiling and the padding are part of the matrices that do this, so every step is a matrix product.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import paddle
from paddle import Tensor

from paddlecls._cpu_ops.shards import CACHE_FLOATS, array, each_shard, product, tensor, total

_TILE, _KERNEL, _WINDOW = 4, 3, 6
_POINTS = (0, 1, -1, 0.5, -2)  # with infinity; they round less than the usual 0, ±1 and ±2
_FEWEST_TILES = 256  # in a shard, as each shard reads all of the weights
_COST_OF_A_KERNEL = 3000  # transforming it takes about as long as this many multiplications


def _evaluating(terms: int) -> np.ndarray:
    """Return the matrix that evaluates a polynomial at the points."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_FOR_INPUTS = np.linalg.inv(_evaluating(_WINDOW)).T
_FOR_OUTPUTS = _evaluating(_TILE)
# By the point across and then the point down, which is the order that _Transform leaves.
_FOR_KERNELS = np.einsum("ax,dy->adyx", *[_evaluating(_KERNEL)] * 2).reshape(_WINDOW**2, -1)


def _constant(values: np.ndarray) -> Tensor:
    return paddle.to_tensor(np.ascontiguousarray(values, np.float32))


def _viewed(values: Tensor, *shape: int) -> Tensor:
    return paddle._C_ops.reshape_(values, list(shape))


@lru_cache(64)
def _band(for_inputs: bool, tiles: int, side: int, pad: int) -> Tensor:
    """Return the matrix that transforms each tile of a line, as (points × tiles, side)."""
    block = _FOR_INPUTS if for_inputs else _FOR_OUTPUTS
    band = np.zeros((_WINDOW, tiles, tiles * _TILE + _WINDOW))
    for tile in range(tiles):
        band[:, tile, tile * _TILE : tile * _TILE + block.shape[1]] = block
    return _constant(band.reshape(_WINDOW * tiles, -1)[:, pad : pad + side])


class _Transform:
    """Between maps and their tiles' values, which lie as (36, tiles × pictures, channels)."""

    def __init__(self, down: Tensor, across: Tensor) -> None:
        self._down, self._across = down, across

    def values(self, maps: np.ndarray) -> Tensor:
        _, channels, height, width = maps.shape
        lines = product(self._across, tensor(maps.reshape(-1, width)), flip_b=True)
        values = product(self._down, _viewed(lines, _WINDOW, -1, height), flip_b=True)
        return _viewed(values, _WINDOW**2, -1, channels)

    def maps(self, values: Tensor) -> np.ndarray:
        """Apply the transpose of `values`."""
        channels = values.shape[2]
        (down, height), (across, width) = self._down.shape, self._across.shape
        lines = product(_viewed(values, _WINDOW, down, -1), self._down, flip_a=True)
        maps = product(_viewed(lines, across, -1), self._across, flip_a=True)
        return array(maps).reshape(-1, channels, height, width)


def _tiles(output: Sequence[int]) -> list[int]:
    return [-(-side // _TILE) for side in output]


def saves_work(batch: Sequence[int], weight: Sequence[int], output: Sequence[int]) -> bool:
    """Count multiplications. A line's transform grows with its length, so large maps lose."""
    count, channels, height, width = batch
    filters, *kernel = weight
    if kernel != [channels, _KERNEL, _KERNEL]:
        return False
    down, across = (_WINDOW * each for each in _tiles(output))
    transforms = (channels + filters) * across * height * (width + down)
    kernels = channels * filters
    direct = count * kernels * _KERNEL**2 * math.prod(output)
    return count * (kernels * down * across + transforms) + kernels * _COST_OF_A_KERNEL < direct


class Winograd:
    """One batch's convolution, at a stride of 1."""

    def __init__(
        self, batch: Sequence[int], weight: np.ndarray, pad: Sequence[int], output: Sequence[int]
    ) -> None:
        count, channels, *sides = batch
        self.output, tiles = output, _tiles(output)
        self._inputs = _Transform(*map(_band, (True, True), tiles, sides, pad))
        self._outputs = _Transform(*map(_band, (False, False), tiles, self.output, (0, 0)))
        self._shape, self._for_kernels = weight.shape, _constant(_FOR_KERNELS)
        kernels = product(self._for_kernels, tensor(weight.reshape(-1, _KERNEL**2)), flip_b=True)
        self._kernels = _viewed(kernels, -1, len(weight), channels)
        fitting = 4 * CACHE_FLOATS // (_WINDOW**2 * max(channels, len(weight)))
        self.shard_size = min(max(fitting, _FEWEST_TILES) // math.prod(tiles), -(-count // 2))

    def convolver(self, x: np.ndarray, y: np.ndarray) -> Callable[[slice], None]:
        """Return what fills a shard of `y`."""

        def convolve(shard: slice) -> None:
            values = self._inputs.values(x[shard])
            y[shard] = self._outputs.maps(product(values, self._kernels, flip_b=True))

        return convolve

    def gradients(self, x: np.ndarray, dy: np.ndarray, dx: np.ndarray | None) -> np.ndarray:
        """Fill `dx`, and return the weight's gradient."""

        def differentiate(shard: slice) -> np.ndarray:
            values = self._outputs.values(dy[shard])
            if dx is not None:
                dx[shard] = self._inputs.maps(product(values, self._kernels))
            found = product(values, self._inputs.values(x[shard]), flip_a=True)
            return array(product(_viewed(found, _WINDOW**2, -1), self._for_kernels, flip_a=True))

        return total(each_shard(differentiate, len(x), self.shard_size)).reshape(self._shape)
