"""Laying a shard's windows out as the columns of a matrix, and back.

numpy is fast only along long rows. So a large feature map gets windows across its whole width,
overhanging ones included, which joins its rows into one. Small maps are instead laid side by side.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from paddlecls._cpu_ops.shards import CACHE_FLOATS

# The output positions from which a picture is worth a product of its own.
_LARGE_MAP = 500
_LARGE_MAP_POINTWISE = 60
_COLUMNS = 2048
_FEWEST_SIDE_BY_SIDE = 16
_MOST_STACKED_FILTERS = 32


class Plan:
    """One convolution's geometry.

    A shard is laid out as (products, channels, height, width, pictures in a product).
    """

    def __init__(
        self, batch: Sequence[int], weight: Sequence[int], stride: Sequence[int], pad: Sequence[int]
    ) -> None:
        count, channels, *self._sides = batch
        filters, depth, *self._kernel = weight
        self._stride, self._pad, self.groups = stride, pad, channels // depth
        self._padded = [side + 2 * each for side, each in zip(self._sides, pad, strict=True)]
        self.output = [
            (side - kernel) // step + 1
            for side, kernel, step in zip(self._padded, self._kernel, stride, strict=True)
        ]
        area = math.prod(self._kernel)
        slides = area > 1 and max(stride) == 1
        least = _LARGE_MAP if area > 1 else _LARGE_MAP_POINTWISE
        self._is_large = math.prod(self.output) >= least
        self._overhangs = self._is_large and slides
        self._grid = self.output[0], self._padded[1] if self._overhangs else self.output[1]

        positions = math.prod(self._grid)
        keeps_shape = (filters, self.output) == (channels, self._sides)
        # Mirroring copies the weights, which must be few beside the columns.
        self.is_worth_mirroring = slides and keeps_shape and count * positions > 4 * depth
        self.shard_size = 4 * CACHE_FLOATS // (channels * area * positions)
        if not self._is_large:
            wanted = max(self.shard_size, _COLUMNS // positions, _FEWEST_SIDE_BY_SIDE)
            self.shard_size = min(wanted, -(-count // 2))
        self.is_cheap_side_by_side = (
            _FEWEST_SIDE_BY_SIDE * channels * area * positions <= 4 * CACHE_FLOATS
        )

    def filters(self, weight: np.ndarray) -> np.ndarray:
        """Return the weights that multiply the columns."""
        return weight

    def by_weight(self, by_filters: np.ndarray) -> np.ndarray:
        """Turn the gradient of `filters` into that of the weights."""
        return by_filters

    def columns(self, batch: np.ndarray) -> np.ndarray:
        """Return each output position's inputs as a column, in a matrix for each group."""
        padded = pictures = self._laid_out(batch)
        if any(self._pad) or self._overhangs:
            padded = self._blank_padded(pictures)
            self._inside(padded)[...] = pictures
        windows = self._windows(np.ascontiguousarray(padded))
        return windows.reshape(len(windows), self.groups, -1, math.prod(windows.shape[4:]))

    def scatter(self, columns: np.ndarray, batch: np.ndarray) -> None:
        """The reverse of `columns`: add up what each input received, into `batch`."""
        pictures = self._laid_out(batch)
        padded = self._blank_padded(pictures)
        windows = self._windows(padded)
        columns = columns.reshape(windows.shape)
        for row, column in np.ndindex(*self._kernel):
            window = windows[:, :, row, column]
            window += columns[:, :, row, column]
        pictures[...] = self._inside(padded)

    def flattened(self, batch: np.ndarray, shard: slice) -> np.ndarray:
        """Return a shard's outputs in the order of the columns, with zeros where those overhang."""
        grid = maps = self._laid_out(batch[shard])
        if self._overhangs:
            grid = np.zeros((*maps.shape[:2], *self._grid, 1), np.float32)
            grid[:, :, :, : self.output[1]] = maps
        return grid.reshape(len(grid), self.groups, -1, math.prod(grid.shape[2:]))

    def unflatten(self, flat: np.ndarray, batch: np.ndarray, shard: slice) -> None:
        """The reverse of `flattened`, into `batch`."""
        maps = self._laid_out(batch[shard])
        maps[...] = flat.reshape(*maps.shape[:2], *self._grid, -1)[:, :, :, : self.output[1]]

    def _laid_out(self, batch: np.ndarray) -> np.ndarray:
        return batch[..., None] if self._is_large else batch.transpose(1, 2, 3, 0)[None]

    def _inside(self, padded: np.ndarray) -> np.ndarray:
        (top, left), (height, width) = self._pad, self._sides
        return padded[:, :, top : top + height, left : left + width]

    def _blank_padded(self, like: np.ndarray) -> np.ndarray:
        height = self._padded[0] + self._overhangs  # the last windows hang into one more row
        return np.zeros((*like.shape[:2], height, self._padded[1], like.shape[4]), np.float32)

    def _windows(self, padded: np.ndarray) -> np.ndarray:
        """View as (products, channels, kernel rows, kernel columns, height, width, pictures)."""
        products, channel, row, column, picture = padded.strides
        shape = (*padded.shape[:2], *self._kernel, *self._grid, padded.shape[4])
        steps = (row * self._stride[0], column * self._stride[1])
        return as_strided(padded, shape, (products, channel, row, column, *steps, picture))


def rows_to_stack(weight: Sequence[int], output: Sequence[int]) -> int:
    """Return how many output rows a StackedPlan should take at once; 1 where it would not pay."""
    filters, _, kernel_rows, _ = weight
    most = min(kernel_rows - 1, _MOST_STACKED_FILTERS // filters)
    return max((rows for rows in range(2, most + 1) if output[0] % rows == 0), default=1)


class StackedPlan(Plan):
    """For few filters, where laying out the columns costs more than multiplying them.

    Several output rows share one taller window, each with its own shifted copy of the filters.
    """

    def __init__(
        self, batch: Sequence[int], weight: Sequence[int], pad: Sequence[int], rows: int
    ) -> None:
        filters, depth, height, width = weight
        super().__init__(batch, (filters * rows, depth, height + rows - 1, width), (rows, 1), pad)
        self.output = [self.output[0] * rows, self.output[1]]
        self._rows, self._shifts = rows, [slice(row, row + height) for row in range(rows)]

    def filters(self, weight: np.ndarray) -> np.ndarray:
        """Return each filter once for each row, moved down by that row."""
        stacked = np.zeros((len(weight), self._rows, weight.shape[1], *self._kernel), np.float32)
        for row, shift in enumerate(self._shifts):
            stacked[:, row, :, shift] = weight
        return stacked.reshape(-1, *stacked.shape[2:])

    def by_weight(self, by_filters: np.ndarray) -> np.ndarray:
        """Add up each filter's copies."""
        stacked = by_filters.reshape(-1, self._rows, *by_filters.shape[1:])
        return np.sum([stacked[:, row, :, shift] for row, shift in enumerate(self._shifts)], 0)

    def flattened(self, batch: np.ndarray, shard: slice) -> np.ndarray:
        """Return a shard's outputs in the order of the stacked filters."""
        maps = self._by_row(batch[shard])
        return maps.reshape(len(maps), 1, -1, math.prod(maps.shape[3:]))

    def unflatten(self, flat: np.ndarray, batch: np.ndarray, shard: slice) -> None:
        """The reverse of `flattened`, into `batch`."""
        maps = self._by_row(batch[shard])
        maps[...] = flat.reshape(maps.shape)

    def _by_row(self, batch: np.ndarray) -> np.ndarray:
        maps = self._laid_out(batch)
        return maps.reshape(*maps.shape[:2], -1, self._rows, *maps.shape[3:]).swapaxes(2, 3)


class HalvingPlan(Plan):
    """A convolution and then 2×2 max-pooling, while the outputs are still side by side."""

    def __init__(
        self, batch: Sequence[int], weight: Sequence[int], stride: Sequence[int], pad: Sequence[int]
    ) -> None:
        super().__init__(batch, weight, stride, pad)
        self.output = [side // 2 for side in self.output]
        self._grid = 2 * self.output[0], 2 * self.output[1]
        self._is_large = self._overhangs = self.is_worth_mirroring = False
        self.shard_size = min(2 * _FEWEST_SIDE_BY_SIDE, -(-batch[0] // 2))
        self._first_won: dict[int, list[np.ndarray]] = {}

    def unflatten(self, flat: np.ndarray, batch: np.ndarray, shard: slice) -> None:
        """Keep the larger of each two rows, and then of each two columns."""
        maps = self._laid_out(batch[shard])
        first_won = self._first_won[shard.start] = []
        for run in (self._grid[1] * maps.shape[4], maps.shape[4]):
            first, second = flat.reshape(-1, 2, run).swapaxes(0, 1)
            first_won.append(first >= second)
            flat = np.maximum(first, second)
        maps[...] = flat.reshape(maps.shape)

    def flattened(self, batch: np.ndarray, shard: slice) -> np.ndarray:
        """Give each value to the position that won."""
        flat = self._laid_out(batch[shard])
        pictures = flat.shape[4]
        for first_won in reversed(self._first_won[shard.start]):
            values = flat.reshape(first_won.shape)
            flat = np.empty((len(values), 2, values.shape[1]), np.float32)
            np.subtract(values, np.multiply(values, first_won, out=flat[:, 0]), out=flat[:, 1])
        return flat.reshape(1, self.groups, -1, math.prod(self._grid) * pictures)
