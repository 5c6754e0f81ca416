"""A recipe's `train` and `augment` sections."""

from typing import Literal

from paddlecls.config.keys import Count, Fraction, Section, Side, key


class TrainConfig(Section):
    """How the network learns. The default trainer reads only the first three keys."""

    method: Literal["auto", "probe", "gradient"] = key(
        "auto",
        "`probe` is the default trainer: a closed-form head on frozen features. "
        "`auto` picks it unless the model has no pretrained weights.",
    )
    effort: Literal["low", "normal", "high", "max"] = key(
        "normal", "The default trainer's arithmetic: `low`, `normal`, `high` or `max`."
    )
    precision: Literal["auto", "float32", "bfloat16", "float16"] = key(
        "auto",
        "`auto` lets frozen features be [computed in bfloat16](training.md#precision) "
        "where that is shown not to matter. `float32` never does. "
        "`bfloat16` and `float16` are mixed precision for gradient training on a GPU.",
    )
    epochs: Count = key(50, "Passes over the training pictures.")
    batch_size: Count = key(100, "Pictures in a step, over all processes.")
    optimizer: Literal["sgd", "momentum", "adam", "adamw"] = key(
        "sgd", "`sgd`, `momentum` (SGD with a momentum of 0.9), `adam` or `adamw`."
    )
    learning_rate: float = key(0.001, "The rate, at its peak.", gt=0)
    backbone_rate: float = key(1.0, "A backbone learns at this multiple of the rate.", gt=0)
    weight_decay: float = key(
        0.0, "L2 decay; decoupled for `adamw`, which spares biases and norms.", ge=0
    )
    schedule: Literal["constant", "cosine", "step"] = key(
        "constant", "After the warm-up: `constant`, `cosine` or `step`."
    )
    warmup: Fraction = key(0.0, "The share of the steps over which the rate rises from nothing.")
    step_epochs: float = key(
        30.0, "Under `step`, the rate falls tenfold after each this many epochs.", gt=0
    )
    label_smoothing: Fraction = key(
        0.0, "The share of each target that is spread over all classes."
    )
    average: float = key(
        0.0,
        "The decay of a moving average of the weights, which is what gets saved. 0 is off.",
        ge=0,
        lt=1,
    )
    balance: bool = key(False, "Whether each class is drawn equally often.")
    patience: Count | None = key(
        None, "Stop after this many epochs with no better validation loss, and keep the best."
    )
    calibrate: bool = key(True, "Whether probabilities are calibrated on validation pictures.")
    checkpoint_every: Count | None = key(
        None,
        "Epochs between checkpoints. Unset, every epoch, "
        "unless that would take over 5% of the time.",
    )
    log_every: Count | None = key(None, "Also print the loss every this many steps.")
    fast_ops: bool = key(
        True, "Whether faster equivalents stand in for Paddle's operations on a CPU."
    )


class AugmentConfig(Section):
    """Random changes to training pictures, for gradient training."""

    resize: Side | None = key(
        None, "Crops are cut from the picture at this height, rather than at the input's."
    )
    crop: Fraction = key(
        1.0, "A random crop keeps at least this share of the area. 1 is off.", gt=0
    )
    flip: bool = key(False, "Mirror half of the pictures.")
    policy: Literal["off", "trivial", "rand"] = key(
        "off", "`trivial` is TrivialAugment; `rand` is RandAugment with two operations."
    )
    erase: Fraction = key(0.0, "The chance that a random rectangle is erased.")
    mixup: float = key(0.0, "Mixup's alpha. 0 is off.", ge=0)
    cutmix: float = key(0.0, "CutMix's alpha. 0 is off.", ge=0)
