"""Running a model of two stages so that its large backbone sees only the pictures that need it."""

from collections.abc import Callable

import numpy as np
import paddle

from paddlecls.inference.backends import Backend, layer_backend
from paddlecls.models.layers import evaluating
from paddlecls.models.probe import Probe, Views
from paddlecls.models.scorer import Scorer
from paddlecls.runtime import using_paddle

# For some views and some of the pictures, each tap's features.
Features = Callable[[Views, np.ndarray], list[np.ndarray]]


def probe_outputs(probe: Probe, features: Features, count: int, device: str) -> list[np.ndarray]:
    """Return the logits and embeddings of `count` pictures, as the whole network would."""

    def tensors(views: Views, rows: np.ndarray) -> list[paddle.Tensor]:
        found = features(views, rows)
        with using_paddle(device):
            return [paddle.to_tensor(each) for each in found]

    vectors = tensors(probe.views, np.arange(count))
    with using_paddle(device), paddle.no_grad():
        first = probe.logits(vectors)
        logits, embeddings = first.numpy(), probe.embedding(vectors).numpy()
        doubted = np.flatnonzero(probe.second_share(first).numpy() if probe.second else [])
    if probe.second and len(doubted):
        more = tensors(probe.second.views, doubted)
        with using_paddle(device), paddle.no_grad():
            first, *vectors = (
                paddle.to_tensor(each.numpy()[doubted]) for each in (first, *vectors)
            )
            logits[doubted] = probe.revised(first, [*vectors, *more]).numpy()
    return [logits, embeddings]


def scorer_outputs(scorer: Scorer, features: Features, count: int, device: str) -> list[np.ndarray]:
    """The same for a Scorer round a Probe."""
    found = probe_outputs(scorer.network, features, count, device)
    with using_paddle(device), evaluating(scorer):
        return [each.numpy() for each in scorer.score(*map(paddle.to_tensor, found))]


class _TwoStages(Backend):
    def __init__(self, scorer: Scorer, shape: tuple[int, ...], device: str) -> None:
        self._scorer, self._device = scorer, device
        self._first, self._second = (
            layer_backend(stage.views, shape, device)
            for stage in (scorer.network, scorer.network.second)
        )
        self.batch_size = self._first.batch_size

    def expect(self, pictures: int) -> None:
        self._first.expect(pictures)
        self._second.expect(pictures // 3)

    def __call__(self, inputs: np.ndarray) -> list[np.ndarray]:
        def features(views: Views, rows: np.ndarray) -> list[np.ndarray]:
            is_first = views is self._scorer.network.views
            return self._first(inputs) if is_first else self._second(inputs[rows])

        return scorer_outputs(self._scorer, features, len(inputs), self._device)


def scorer_backend(scorer: Scorer, shape: tuple[int, ...], device: str) -> Backend:
    """Return the quickest way to run a Scorer."""
    if isinstance(scorer.network, Probe) and scorer.network.second:
        return _TwoStages(scorer, shape, device)
    return layer_backend(scorer, shape, device)
