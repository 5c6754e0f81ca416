"""A scikit-learn estimator whose samples are pictures."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from paddlecls.arrays import concatenated
from paddlecls.config import load_recipe
from paddlecls.config.recipes import naming_layer, parse_overrides
from paddlecls.data.memory import as_pictures, is_missing, read_memory
from paddlecls.data.scan import scan
from paddlecls.errors import InputError
from paddlecls.evaluation.predictions import Outputs
from paddlecls.parallel import spans
from paddlecls.tasks import task_of
from paddlecls.training import trainer_for

_CHUNK = 1024


class ImageClassifier(ClassifierMixin, BaseEstimator):
    """Trains as `paddlecls.train` does, but leaves no run. Features are cached between fits.

    Args:
        config: A recipe's path or name. Without it, the default trainer.
        overrides: Changes to the recipe's keys, as in `{"model.name": "resnet18"}`.
        effort: The default trainer's `train.effort`.
        network: Your own paddle.nn.Layer. A copy of it is trained.
        bgr: Whether arrays have blue first, as OpenCV's frames do.
        random_state: The recipe's `seed`.

    Attributes:
        classes_: The labels, sorted.
        model_: The Classifier, to save, export or evaluate.

    Example:
        >>> from sklearn.model_selection import cross_val_score
        >>> cross_val_score(paddlecls.ImageClassifier(), paths, labels)
    """

    def __init__(
        self,
        config: str | None = None,
        overrides: Any = None,
        *,
        effort: str | None = None,
        network: Any = None,
        bgr: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.config, self.overrides, self.effort = config, overrides, effort
        self.network, self.bgr, self.random_state = network, bgr, random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> "ImageClassifier":
        """Train.

        Args:
            X: Paths, open files, PIL pictures or arrays; or a pandas column of those.
            y: A label for each. None and NaN mean unlabelled. As elsewhere in scikit-learn, -1
                is a class and 0.5 is none. For several labels a picture, use `paddlecls.train`.
            groups: For each, the camera, patient or part that it belongs to.

        Returns:
            The estimator.

        Example:
            >>> estimator = paddlecls.ImageClassifier().fit(paths, labels)
        """
        if y is None:
            raise ValueError("ImageClassifier requires y to be passed, but the target y is None.")
        labels = column_or_1d(y, warn=True).tolist()
        known = np.array([label for label in labels if not is_missing(label)])
        check_classification_targets(known)
        classes = np.unique(known)
        # In float32, so that one picture's features serve every fold, to train or to be predicted.
        keys = {"train.precision": "float32"} | parse_overrides(self.overrides or ())
        given = {"train.effort": self.effort, "seed": self.random_state}
        keys |= {key: value for key, value in given.items() if value is not None}
        try:
            config = load_recipe(self.config, keys | naming_layer(self.network))
            images = read_memory(X, labels, bgr=self.bgr, groups=groups, minus_one_is_a_class=True)
            trainer = trainer_for(config, self.network, in_a_series=True)
            data = trainer.prepare(images)
            self.model_ = trainer.fit(data, task_of(data.images)).model
        except InputError as error:  # what scikit-learn's tools expect of bad input
            raise ValueError(str(error)) from error
        self.classes_ = classes[np.isin(classes, self.model_.classes)]
        self._columns = np.argsort(self.model_.classes)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Classify pictures.

        Args:
            X: Pictures, as for `fit`.

        Returns:
            A label for each, in the type that `fit` was given.

        Example:
            >>> estimator.predict(["a.jpg", "b.jpg"])
        """
        answers = self._outputs(X).answers
        return np.asarray(self.classes_[np.argsort(self._columns)[answers]])

    def predict_proba(self, X: Any) -> np.ndarray:
        """Give every class's probability.

        Args:
            X: Pictures, as for `fit`.

        Returns:
            An array of (pictures, classes), with columns in the order of `classes_`.

        Example:
            >>> estimator.predict_proba(["a.jpg", "b.jpg"])
        """
        probabilities = self._outputs(X).probabilities[:, self._columns].astype(np.float64)
        return np.asarray(probabilities / probabilities.sum(1, keepdims=True))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = replace(
            tags.input_tags, one_d_array=True, two_d_array=False, three_d_array=True, string=True
        )
        return tags

    def _outputs(self, X: Any) -> Outputs:
        check_is_fitted(self)
        from paddlecls.features.views import outputs_through_cache

        pictures = as_pictures(X, self.bgr)
        if not pictures:
            raise ValueError("X holds no pictures. Give one or more.")
        preprocess = self.model_.card.preprocess
        seen = scan(pictures, [preprocess], preprocess.levels, one_pass=True)
        if seen.unreadable:
            raise ValueError(str(seen.unreadable[0]))
        run = outputs_through_cache(self.model_, seen)
        rows = np.arange(len(seen))
        return Outputs(*concatenated(run(rows[span]) for span in spans(len(rows), _CHUNK)))
