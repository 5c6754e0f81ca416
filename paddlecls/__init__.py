"""Image classification on PaddlePaddle: from a folder of photos to a model to trust and ship."""

import importlib
from typing import TYPE_CHECKING, Any

from paddlecls.errors import InputError

if TYPE_CHECKING:
    from paddlecls.api import check, export, load, train
    from paddlecls.estimator import ImageClassifier
    from paddlecls.evaluation.metrics import Evaluation
    from paddlecls.evaluation.proportions import Proportion
    from paddlecls.inference.classifier import Classifier, Prediction

__version__ = "0.2.0"
__all__ = [
    "Classifier",
    "Evaluation",
    "ImageClassifier",
    "InputError",
    "Prediction",
    "Proportion",
    "__version__",
    "check",
    "export",
    "load",
    "train",
]
_HOMES = {
    "Classifier": "inference.classifier",
    "Evaluation": "evaluation.metrics",
    "ImageClassifier": "estimator",
    "Prediction": "inference.classifier",
    "Proportion": "evaluation.proportions",
}


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that `paddlecls --help` stays instant."""
    if name not in __all__:
        raise AttributeError(f"module 'paddlecls' has no attribute '{name}'")
    return getattr(importlib.import_module(f"paddlecls.{_HOMES.get(name, 'api')}"), name)
