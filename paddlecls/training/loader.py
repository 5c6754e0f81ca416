"""What the gradient loop is fed: which pictures come in which order, and in what form."""

import numpy as np
import paddle

from paddlecls.config import Config
from paddlecls.data.augment import change_pictures, mix_pictures
from paddlecls.data.imageset import Split
from paddlecls.data.scanned import ScannedSet
from paddlecls.features.extractor import FeatureExtractor
from paddlecls.models.factory import Network
from paddlecls.models.layers import evaluating
from paddlecls.parallel import spans
from paddlecls.tasks import Task


def has_fixed_features(config: Config) -> bool:
    """Tell whether each picture passes through the backbone once, rather than once an epoch."""
    return config.model.freeze == 1 and not config.augment.changed()


class Loader:
    """Inputs for the part of a network that learns."""

    def __init__(
        self, data: ScannedSet, task: Task, network: Network, config: Config, device: str
    ) -> None:
        self._config, self._fixed, self._scan, self._task = config, network.fixed, data.scan, task
        self.labels, self._truth = data.images.labels, data.images.truth
        self._augments = bool(config.augment.changed())
        self._features = None
        if has_fixed_features(config):
            title = f"{config.model.name} ({'pooled' if config.model.pool else 'whole'} maps)"
            may_round = (data.images.splits == Split.TRAIN) & (config.train.precision == "auto")
            extractor = FeatureExtractor(network.fixed, title, data.scan, device, may_round)
            [self._features] = extractor.transform(np.arange(len(data.images)))
        training = data.images.where(Split.TRAIN)
        size = max(1, round(config.model.bag_share * len(training)))
        draws = (
            np.random.default_rng([config.seed, member]).choice(training, size)
            for member in range(config.model.bag)
        )
        self._draws = list(draws) if config.model.bag > 1 else [training]

    @property
    def steps(self) -> list[slice]:
        """The batches of an epoch. A lone last picture joins the one before, for BatchNorm."""
        steps = spans(len(self._draws[0]), self._config.train.batch_size)
        if len(steps) > 1 and steps[-1].stop - steps[-1].start == 1 < self._config.train.batch_size:
            steps[-2:] = [slice(steps[-2].start, steps[-1].stop)]
        return steps

    def shuffled(self, rng: np.random.Generator) -> list[np.ndarray]:
        """Return one epoch's order of pictures for each member of the bag."""
        if not self._config.train.balance:
            return [rng.permutation(draw) for draw in self._draws]
        rarities = (1 / np.bincount(self.labels[draw])[self.labels[draw]] for draw in self._draws)
        return [
            rng.choice(draw, len(draw), p=r / r.sum())
            for draw, r in zip(self._draws, rarities, strict=True)
        ]

    def for_scoring(self, rows: np.ndarray) -> paddle.Tensor:
        """Return unchanged inputs."""
        if self._features is not None:
            return paddle.to_tensor(self._features[rows])
        return self._through_fixed(self._scan.preprocess.normalise(self._scan.pixels(rows)))

    def for_training(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        """Return augmented inputs, and their targets as probabilities."""
        smoothing, augment = self._config.train.label_smoothing, self._config.augment
        targets = self._task.smoothed(self._task.targets(self._truth[rows]), smoothing)
        if not self._augments:
            return self.for_scoring(rows), paddle.to_tensor(targets)
        preprocess = self._scan.preprocess
        pixels = change_pictures(self._scan.pixels(rows, -1), preprocess.size, augment, rng)
        inputs, targets = mix_pictures(preprocess.normalise(pixels), targets, augment, rng)
        return self._through_fixed(inputs), paddle.to_tensor(targets)

    def _through_fixed(self, inputs: np.ndarray) -> paddle.Tensor:
        with evaluating(self._fixed):
            return self._fixed(paddle.to_tensor(inputs))
