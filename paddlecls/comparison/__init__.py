"""Several models, side by side on pictures that none of them trained on."""

from paddlecls.comparison.results import Comparison, compare

__all__ = ["Comparison", "compare"]
