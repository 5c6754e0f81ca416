"""Pretrained backbones as sources of features for one scan."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from paddlecls.data.scan import Scan
from paddlecls.data.stores import RowStore
from paddlecls.evaluation.predictions import Outputs
from paddlecls.features.extractor import FeatureExtractor
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.stages import scorer_outputs
from paddlecls.models.backbones.base import Backbone
from paddlecls.models.backbones.pretrained import pretrained_backbone
from paddlecls.models.probe import Probe, Tapped, View, Views
from paddlecls.registry import BACKBONES
from paddlecls.runtime import using_paddle


class ViewFeatures:
    """Loads each view's backbone when it is first asked for, and keeps its features."""

    def __init__(
        self,
        scan: Scan,
        device: str = "cpu",
        may_round: np.ndarray | None = None,
        weights: str | None = None,
        shares_backbones: bool = False,
    ) -> None:
        """`weights` is a local file. Many fits in a row can share their backbones."""
        self._scan, self._device, self._may_round, self._weights = scan, device, may_round, weights
        self._load = _shared_backbone if shares_backbones and not weights else _backbone
        self._layers: dict[View, Tapped] = {}
        self._extractors: dict[View, FeatureExtractor] = {}

    def layer(self, view: View) -> Tapped:
        """Return the network that computes a view's features."""
        if view not in self._layers:
            backbone = self._load(view.backbone, view.size, self._weights, self._device)
            with using_paddle(self._device):
                self._layers[view] = Tapped(view, backbone, self._scan.preprocess.size)
        return self._layers[view]

    def transform(self, views: Sequence[View], rows: np.ndarray) -> list[RowStore]:
        """Return a store for each tap of each view, with at least these rows filled."""
        for view in views:
            if view not in self._extractors:
                identity = None if self._weights else f"{view!r} {BACKBONES[view.backbone].weights}"
                self._extractors[view] = FeatureExtractor(
                    self.layer(view), str(view), self._scan, self._device, self._may_round, identity
                )
        return [store for view in views for store in self._extractors[view].transform(rows)]

    def of_layers(self, layers: Sequence[Tapped], rows: np.ndarray) -> list[np.ndarray]:
        """Return each tap's features for some rows, computed by a model's own layers."""
        self._layers |= {layer.view: layer for layer in layers}
        return [store[rows] for store in self.transform([layer.view for layer in layers], rows)]

    def release(self) -> None:
        """Free the compiled networks."""
        for extractor in self._extractors.values():
            extractor.release()


def outputs_through_cache(model: Classifier, scan: Scan) -> Callable[[np.ndarray], Outputs]:
    """Return the model as a function of a scan's rows. Frozen features are cached by content."""
    scorer = model.parts.layer
    if not (scorer and isinstance(scorer.network, Probe)):
        return lambda rows: model.outputs(scan.pixels(rows))
    features = ViewFeatures(scan, model.device, weights=model.parts.architecture.get("weights"))

    def outputs(rows: np.ndarray) -> Outputs:
        def taps(views: Views, positions: np.ndarray) -> list[np.ndarray]:
            return features.of_layers(views, rows[positions])

        return model.card.outputs(*scorer_outputs(scorer, taps, len(rows), model.device))

    return outputs


def _backbone(name: str, size: tuple[int, int], weights: str | None, device: str) -> Backbone:
    with using_paddle(device):
        return pretrained_backbone(name, size, Path(weights) if weights else None, halved=True)


_shared_backbone = lru_cache(4)(_backbone)
