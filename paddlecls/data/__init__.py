"""Sources, decoding, splits and batches."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paddlecls.data.dataset import ImageListDataset

__all__ = ["ImageListDataset"]


def __getattr__(name: str) -> Any:
    """Import the Dataset on first use: it alone needs Paddle."""
    if name not in __all__:
        raise AttributeError(name)
    from paddlecls.data.dataset import ImageListDataset

    return ImageListDataset
