"""So many out of so many, with a 95% interval that allows for pictures that come in groups."""

from typing import Any

import numpy as np

_Z = 1.959964
# A few groups can't show that groups don't differ, so this much likeness within one is assumed.
_LEAST_CORRELATION = 0.15


class Proportion(float):
    """A fraction that knows its counts. It compares, adds and formats as a number.

    Attributes:
        hits: How many.
        total: Out of how many.

    Example:
        >>> right = model.evaluate().right
        >>> print(right > 0.9, f"{right:.0%}", right.low, right.high)
    """

    hits: int
    total: int
    effective: float  # how many independent pictures the total is worth

    def __new__(cls, hits: int, total: int, effective: float) -> "Proportion":
        self = super().__new__(cls, hits / total if total else np.nan)
        self.hits, self.total, self.effective = hits, total, effective
        return self

    def __getnewargs__(self) -> tuple[int, int, float]:  # type: ignore[override]
        return self.hits, self.total, self.effective

    @classmethod
    def of(cls, hits: np.ndarray, groups: np.ndarray) -> "Proportion":
        """Count `hits`. Pictures that share a group count as fewer.

        The effective number is Korn and Graubard's: from the variance between groups, and shrunk
        again where the groups are few.
        """
        total = len(hits)
        _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
        if len(sizes) == total:
            return cls(int(hits.sum()), total, total)
        from scipy.special import stdtrit

        rate, usual_size = float(hits.mean()), float(np.sum(sizes**2)) / total
        # Each group's pull on the rate, as leaving it out would show.
        pulls = (np.bincount(group, hits) - rate * sizes) / np.maximum(total - sizes, 1)
        variance = float(np.sum(pulls**2))
        effective = rate * (1 - rate) / variance if variance > 1e-15 else total / usual_size
        effective = min(effective, total / (1 + _LEAST_CORRELATION * (usual_size - 1)))
        few = (stdtrit(total - 1, 0.975) / stdtrit(max(1, len(sizes) - 1), 0.975)) ** 2
        return cls(int(hits.sum()), total, max(1.0, effective * float(few)))

    @property
    def low(self) -> float:
        """The lower end of the 95% interval."""
        return wilson(self.value or 0, self.effective)[0]

    @property
    def high(self) -> float:
        """The upper end of the 95% interval."""
        return wilson(self.value or 0, self.effective)[1]

    @property
    def value(self) -> float | None:
        """The plain fraction, or None if there was nothing to count."""
        return float(self) if self.total else None

    def __repr__(self) -> str:
        if not self.total:
            return "not scored"
        return (
            f"{self:.1%} ({self.hits:,} of {self.total:,}; "
            f"95% interval {self.low:.1%}–{self.high:.1%})"
        )

    def as_dict(self, name: str) -> dict[str, Any]:
        """Return plain values, under keys that start with `name`."""
        return {name: self.value, f"{name}_interval": [self.low, self.high]}


def wilson(rate: float, pictures: float) -> tuple[float, float]:
    """Return Wilson's 95% interval for a rate."""
    if not pictures:
        return 0.0, 1.0
    pull = _Z**2 / pictures
    centre = (rate + pull / 2) / (1 + pull)
    reach = (pull * rate * (1 - rate) + pull**2 / 4) ** 0.5 / (1 + pull)
    return max(0.0, min(rate, centre - reach)), min(1.0, max(rate, centre + reach))
