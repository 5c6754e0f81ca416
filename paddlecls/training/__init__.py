"""The two trainers. They fit a model and write nothing."""

from typing import TYPE_CHECKING, Any

from paddlecls.config import Config
from paddlecls.runtime import start_paddle

if TYPE_CHECKING:
    from paddlecls.training.trainer import Trainer


def trainer_for(config: Config, layer: Any = None, in_a_series: bool = False) -> "Trainer":
    """Return the trainer that a recipe asks for. `layer` is the user's own network."""
    start_paddle()
    if config.method == "probe":
        from paddlecls.training.probe import ProbeTrainer

        return ProbeTrainer(config, in_a_series)
    from paddlecls.training.sgd import GradientTrainer

    return GradientTrainer(config, layer)
