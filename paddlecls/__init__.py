"""Image classification on PaddlePaddle: from a folder of photos to a model to trust and ship."""

import importlib
from typing import TYPE_CHECKING, Any

from paddlecls.errors import InputError

if TYPE_CHECKING:
    from paddlecls.api import check, export, load, train
    from paddlecls.comparison import Comparison, compare
    from paddlecls.estimator import ImageClassifier
    from paddlecls.evaluation.metrics import Evaluation
    from paddlecls.evaluation.proportions import Proportion
    from paddlecls.inference.classifier import Classifier, Prediction
    from paddlecls.labelling.labeller import Labeller
    from paddlecls.shrinking import shrink

__version__ = "0.2.0"
__all__ = [
    "Classifier",
    "Comparison",
    "Evaluation",
    "ImageClassifier",
    "InputError",
    "Labeller",
    "Prediction",
    "Proportion",
    "__version__",
    "check",
    "compare",
    "export",
    "load",
    "shrink",
    "train",
]
_HOMES = {
    "Classifier": "inference.classifier",
    "Comparison": "comparison",
    "Evaluation": "evaluation.metrics",
    "ImageClassifier": "estimator",
    "Labeller": "labelling.labeller",
    "Prediction": "inference.classifier",
    "Proportion": "evaluation.proportions",
    "compare": "comparison",
    "shrink": "shrinking",
}


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that `paddlecls --help` stays instant."""
    if name not in __all__:
        raise AttributeError(f"module 'paddlecls' has no attribute '{name}'")
    return getattr(importlib.import_module(f"paddlecls.{_HOMES.get(name, 'api')}"), name)
