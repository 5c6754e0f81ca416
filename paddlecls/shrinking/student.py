"""The small model: how large an input it can afford, its recipes, and its trainer."""

from pathlib import Path
from typing import Any

import numpy as np
import paddle

from paddlecls.config import Config, load_recipe
from paddlecls.data.levels import Levels
from paddlecls.data.scan import scan
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.transforms import Preprocess
from paddlecls.inference import costs
from paddlecls.inference.backends import layer_backend
from paddlecls.models.backbones.pretrained import untrained_backbone
from paddlecls.runtime import using_paddle
from paddlecls.shrinking.lessons import Lessons
from paddlecls.training.loader import Loader
from paddlecls.training.sgd import GradientTrainer

BACKBONE = "mobilenet_v3"
SIDES = (224, 192, 160, 128, 96, 64)
TUNED_SIDE = 128  # the largest that is fine-tuned on a CPU, where more epochs gain more than pixels
_TUNED_PICTURES = 20_000  # over all epochs, on a CPU
_LEAST_EPOCHS, _MOST_EPOCHS = 2, 20
_HEAD_PICTURES, _MOST_HEAD_EPOCHS = 30_000, 12
_BEYOND_THE_BACKBONE = 1.1  # the head, the unfamiliar mark and normalising add a little time
_COMMON = {
    "model.name": BACKBONE,
    "model.init": "zero",
    "train.method": "gradient",
    "train.optimizer": "adamw",
    "train.schedule": "cosine",
    "train.weight_decay": 0.05,
    "train.batch_size": 32,
}


def expected_ms(side: int, device: str) -> float:
    """Time a student before it is trained."""
    with using_paddle(device):
        backend = layer_backend(untrained_backbone(BACKBONE), (3, side, side), device)
    backend.expect(costs.MANY)
    inputs = np.zeros((10, 3, side, side), np.float32)
    return _BEYOND_THE_BACKBONE * costs.time_singly(backend, inputs)


def head_recipe(teachers: Config, side: int, pictures: int) -> Config:
    """A linear head on the frozen backbone."""
    epochs = int(np.clip(_HEAD_PICTURES // pictures, _LEAST_EPOCHS, _MOST_HEAD_EPOCHS))
    keys = {"model.freeze": 1, "train.learning_rate": 0.005}
    return _recipe(teachers, side, {**keys, "train.epochs": epochs})


def tuning_recipe(teachers: Config, side: int, pictures: int) -> Config:
    """Fine-tuning. Nothing is mirrored or recoloured, which could change a picture's class."""
    epochs = int(np.clip(round(_TUNED_PICTURES / pictures), _LEAST_EPOCHS, _MOST_EPOCHS))
    keys = {
        "model.freeze": 0.4,
        "augment.crop": 0.7,
        "train.learning_rate": 0.001,
        "train.warmup": 0.1,
    }
    return _recipe(teachers, side, {**keys, "train.epochs": epochs})


def _recipe(teachers: Config, side: int, keys: dict[str, Any]) -> Config:
    inherited = teachers.model_dump(
        mode="json", include={"seed", "device", "data", "decision", "report"}
    )
    own = {"data.size": side, "data.scaling": "imagenet"}
    return load_recipe(None, {**inherited, **own, **_COMMON, **keys})


def scanned_at(lessons: Lessons, side: int, levels: Levels) -> ScannedSet:
    """Decode the pictures at a student's size."""
    seen = scan(lessons.images.pictures, [Preprocess((side, side))], levels)
    for error in seen.unreadable:  # it has gone in the meantime
        raise error
    return ScannedSet(lessons.images, seen, lessons.copies, np.arange(len(seen)), lessons.groups)


class StudentTrainer(GradientTrainer):
    """Learns the teacher's probabilities, where its parent learns labels."""

    def __init__(self, config: Config, targets: np.ndarray, start: Path | None = None) -> None:
        """`start` is a model file to begin from, which the run's own recipe does not name."""
        model = config.model.model_copy(update={"weights": start and str(start)})
        super().__init__(config.model_copy(update={"model": model}))
        self._targets = targets

    def _build(self) -> None:
        super()._build()
        self.loader = _TaughtLoader(self.loader, self._targets)
        how = "a head on frozen features" if self.config.model.freeze == 1 else "fine-tuned"
        self.description = f"MobileNetV3 at {self.config.input_size[0]} px, {how}"


class _TaughtLoader(Loader):
    def __init__(self, loader: Loader, targets: np.ndarray) -> None:
        vars(self).update(vars(loader))  # with the features that it has computed
        self._targets = targets

    def for_training(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> tuple[paddle.Tensor, paddle.Tensor]:
        return super().for_training(rows, rng)[0], paddle.to_tensor(self._targets[rows])
