"""One description of a gradient-training run, for both us and PyTorch."""

from pathlib import Path
from typing import NamedTuple

from timing import PADDLECLS, PEERS, Timed, timed


class GradientCase(NamedTuple):
    """The rare-animals recipe, but for these. The order is that of plain_torch.py's arguments."""

    network: str
    epochs: int
    size: int = 64
    batch_size: int = 100
    optimizer: str = "sgd"
    crop: float = 1  # the least share of the area; below 1, pictures are flipped too

    @property
    def overrides(self) -> dict[str, object]:
        """The same as recipe keys."""
        return {
            "model.name": self.network,
            "model.pretrained": False,
            "train.epochs": self.epochs,
            "data.size": self.size,
            "train.batch_size": self.batch_size,
            "train.optimizer": self.optimizer,
            "augment.crop": self.crop,
            "augment.flip": self.crop < 1,
        }


def train_ours(photos: Path, case: GradientCase, out: Path) -> Timed:
    """Time the command line."""
    keys = [f"--override={key}={value}" for key, value in case.overrides.items()]
    return timed(*PADDLECLS, "train", "-c", "animals", photos, *keys, "--out", out)


def train_torch(python: str, photos: Path, case: GradientCase) -> Timed:
    """Time the peer."""
    return timed(python, PEERS / "plain_torch.py", photos, *case)
