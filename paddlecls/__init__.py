"""Image classification on PaddlePaddle: from a folder of photos to a model to trust and ship."""

from typing import TYPE_CHECKING, Any

from paddlecls.errors import InputError

if TYPE_CHECKING:
    from paddlecls.api import check, export, load, train

__version__ = "0.1.0"
__all__ = ["InputError", "__version__", "check", "export", "load", "train"]


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that `paddlecls --help` stays instant."""
    if name not in __all__:
        raise AttributeError(f"module 'paddlecls' has no attribute '{name}'")
    from paddlecls import api

    return getattr(api, name)
