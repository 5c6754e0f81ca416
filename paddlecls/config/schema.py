"""Every key of a recipe. docs/recipes.md is generated from these descriptions."""

import codecs
import contextlib
import re
from typing import Annotated, Any, Literal, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from paddlecls import catalog
from paddlecls.errors import suggest

SAMPLE_SOURCE = "sample:animals"
NAMED_SOURCES = ("cifar10", "fashion-mnist", "fashion_mnist")
_PROBE_KEYS: dict[str, set[str]] = {
    "train": {"method", "effort", "precision"},
    "model": {"name", "weights"},
    "augment": set(),
}

Fraction = Annotated[float, Field(ge=0, le=1)]
OpenFraction = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
Side = Annotated[int, Field(ge=8, le=2048)]
Listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def key(default: Any, description: str, **rules: Any) -> Any:
    """Declare a key with its default and its line in the manual."""
    return Field(default, description=description, **rules)


def _typed(value: Any) -> Any:
    """Recipes are read as text, and no schema knows the types of a user's arguments."""
    if isinstance(value, list):
        return [_typed(each) for each in value]
    if isinstance(value, dict):
        return {key: _typed(each) for key, each in value.items()}
    for read in (
        (int, float, {"true": True, "false": False}.__getitem__) if isinstance(value, str) else ()
    ):
        with contextlib.suppress(ValueError, KeyError):
            return read(value.lower())
    return value


class Section(BaseModel):
    """A part of a recipe. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _keywords_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        is_keyword = get_origin(cls.model_fields[str(info.field_name)].annotation) is Literal
        return value.lower() if is_keyword and isinstance(value, str) else value

    def changed(self) -> set[str]:
        """Return the keys whose values are not the defaults."""
        return set(self.model_dump(exclude_defaults=True))


class DataConfig(Section):
    """Where the pictures are, how they are split, and how they reach the network."""

    source: str | None = key(
        None, "A folder, archive, list or CSV; `cifar10`, `fashion-mnist` or `sample:animals`."
    )
    split: Literal["auto", "tutorial"] | OpenFraction = key(
        "auto",
        "What is held out where the source has no validation pictures: a fraction, or `tutorial` "
        "(one in eight). `auto` is cross-validation for the default trainer, and else 0.15.",
    )
    group: Count | str | None = key(
        None,
        "What stays on one side of every split: a folder level (`1`), a CSV column (`camera`), "
        r"or a pattern in the path with brackets round the group (`(cam\d+)`).",
        union_mode="left_to_right",
    )
    keep_together: Annotated[tuple[Literal["copies", "bursts"], ...], Listed] = key(
        ("copies", "bursts"), "What else stays on one side. The tutorials' recipes say `[]`."
    )
    class_level: Count | None = key(
        None, "The folder level that names the class, where it is not the first."
    )
    label_column: str | None = key(
        None, "The CSV column that holds the labels, where that is not clear."
    )
    encoding: str | None = key(
        None, "The encoding of lists, tables and an archive's names, if not UTF-8."
    )
    size: tuple[Side, Side] | None = key(
        None, "The input's side, or `[height, width]`. Unset, it is 224 for a backbone and else 64."
    )
    scaling: Literal["imagenet", "unit", "raw"] = key(
        "imagenet", "`imagenet` normalisation, `unit` (0–1) or `raw` (0–255)."
    )

    @field_validator("size", mode="before")
    @classmethod
    def _square(cls, value: Any) -> Any:
        return (value, value) if isinstance(value, int | str) else value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str | None) -> str | None:
        try:
            "a".encode(codecs.lookup(value or "utf-8").name)
        except LookupError:
            raise ValueError(
                f"'{value}' is no encoding. Try gbk, big5, cp1252 or utf-16."
            ) from None
        return value

    @field_validator("group")
    @classmethod
    def _sound_pattern(cls, value: int | str | None) -> int | str | None:
        try:
            if isinstance(value, str) and "(" in value and not re.compile(value).groups:
                raise re.error("no brackets round the group")
        except re.error as error:
            raise ValueError(f"'{value}' is not a usable pattern ({error}).") from None
        return value

    @property
    def group_is_pattern(self) -> bool:
        """Whether `group` is a regular expression."""
        return isinstance(self.group, str) and "(" in self.group


class ModelConfig(Section):
    """The network."""

    name: str = key(
        "auto",
        "`auto` lets the default trainer choose. Networks: "
        + ", ".join(f"`{name}`" for name in catalog.NETWORKS)
        + ". Backbones, which `+` joins: "
        + ", ".join(f"`{name}`" for name in catalog.BACKBONES)
        + ". Your own Layer: `nets.py:MyNet` or `package.module:MyNet`.",
    )
    args: Annotated[dict[str, Any], BeforeValidator(_typed)] = key(
        {}, "Further arguments for your own Layer."
    )
    pretrained: bool = key(True, "Whether a backbone starts from its published weights.")
    weights: str | None = key(
        None, "A local `.safetensors` or `.pdparams` file to start from instead."
    )
    freeze: Fraction = key(
        0.0, "The share of a backbone's stages, from the input, that do not learn. `true` is all."
    )
    pool: bool = key(True, "Whether a backbone's feature map is averaged, or else flattened whole.")
    hidden: Annotated[tuple[Count | tuple[Count, Count], ...], Listed] = key(
        (), "Widths of the hidden layers on a backbone or in `mlp`. `[low, high]` draws a width."
    )
    dropout: Annotated[tuple[Annotated[float, Field(ge=0, lt=1)], ...], Listed] = key(
        (), "The dropout after each hidden layer."
    )
    activation: Literal["relu", "linear"] = key(
        "relu", "What follows each hidden layer: `relu` or `linear`."
    )
    bag: int = key(
        1,
        "How many members to train, each on its own draw of the pictures. "
        "Their probabilities are averaged.",
        ge=1,
        le=100,
    )
    bag_share: Fraction = key(0.8, "The size of each draw, which is with replacement.", gt=0)
    colour: Literal["rgb", "bgr", "grey"] = key(
        "rgb", "What the network first turns its input into: `rgb`, `bgr` or `grey`."
    )
    init: Literal["paddle", "keras", "torch", "zero"] = key(
        "paddle",
        "New layers start as in `paddle`, `keras` or `torch`; `zero` clears the last one.",
    )

    @field_validator("name")
    @classmethod
    def _known_name(cls, name: str) -> str:
        if (
            name in ("auto", *catalog.NETWORKS)
            or catalog.is_users_layer(name)
            or catalog.backbones_in(name)
        ):
            return name
        wrong = next((part for part in name.split("+") if part not in catalog.BACKBONES), name)
        choices = catalog.BACKBONES + (() if "+" in name else catalog.NETWORKS)
        raise ValueError(f"there is no '{wrong}'. {suggest(wrong, choices)}")

    @field_validator("freeze", mode="before")
    @classmethod
    def _all_or_nothing(cls, value: Any) -> Any:
        return {"true": 1, "yes": 1, "false": 0, "no": 0}.get(str(value).lower(), value)

    @model_validator(mode="after")
    def _consistent(self) -> "ModelConfig":
        if len(self.dropout) > len(self.hidden):
            raise ValueError("dropout has more entries than hidden has layers.")
        if self.weights and ("+" in self.name or self.name == "auto"):
            raise ValueError("weights needs one network or backbone named in model.name.")
        if self.args and not catalog.is_users_layer(self.name):
            raise ValueError("args is for your own Layer, named like nets.py:MyNet.")
        if self.name != "auto" and not catalog.backbones_in(self.name):
            head_keys = set() if self.name == "mlp" else {"hidden", "activation"}
            if idle := self.changed() & {"freeze", "pool", *head_keys}:
                raise ValueError(f"{min(idle)} has no effect on {self.name}; it is for backbones.")
        return self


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
    precision: Literal["auto", "float32"] = key(
        "auto",
        "`auto` runs a frozen backbone over the training pictures in bfloat16, if they are "
        "many and the CPU is made for it. All other pictures always get `float32`.",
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


class DecisionConfig(Section):
    """How probabilities become an answer."""

    recall: dict[str, OpenFraction] = key(
        {}, "The share of a class that must be caught, as in `{defect: 0.99}`."
    )


class ReportConfig(Section):
    """What the report holds."""

    heat_maps: bool = key(False, "Whether the most confident mistakes get heat maps.")


class Config(Section):
    """A whole recipe."""

    seed: int = key(0, "The same seed gives the same run.", ge=0, lt=2**31)
    device: str = key(
        "auto", "`auto` uses a GPU if the installed Paddle has one. Or `cpu`, `gpu`, `gpu:1`."
    )
    data: DataConfig = Field(default_factory=DataConfig)
    model: ModelConfig = Field(default_factory=ModelConfig)
    train: TrainConfig = Field(default_factory=TrainConfig)
    augment: AugmentConfig = Field(default_factory=AugmentConfig)
    decision: DecisionConfig = Field(default_factory=DecisionConfig)
    report: ReportConfig = Field(default_factory=ReportConfig)

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not re.fullmatch(r"auto|cpu|gpu(:\d+)?", device.lower()):
            raise ValueError(f"'{device}' should be auto, cpu, gpu or gpu:N.")
        return device.lower()

    def flattened(self) -> dict[str, Any]:
        """Return every value under its dotted key."""
        flat: dict[str, Any] = {}
        for name, value in self.model_dump(mode="json").items():
            flat |= (
                {f"{name}.{k}": v for k, v in value.items()}
                if isinstance(value, dict)
                else {name: value}
            )
        return flat

    @property
    def uses_probe(self) -> bool:
        """Whether the default trainer runs, rather than the gradient loop."""
        if self.train.method != "auto":
            return self.train.method == "probe"
        return self.model.pretrained and self._has_pretrained_features

    @property
    def has_fixed_features(self) -> bool:
        """Whether each picture passes through the backbone once, rather than once an epoch."""
        return self.uses_probe or (self.model.freeze == 1 and not self.augment.changed())

    @property
    def input_size(self) -> tuple[int, int]:
        """The height and width of the network's input."""
        is_large = self.model.name == "auto" or catalog.backbones_in(self.model.name)
        return self.data.size or ((224, 224) if is_large else (64, 64))

    @property
    def _has_pretrained_features(self) -> bool:
        return all(name in ("auto", *catalog.PRETRAINED) for name in self.model.name.split("+"))

    @model_validator(mode="after")
    def _no_idle_keys(self) -> "Config":
        """A key that would silently do nothing is as bad as a misspelt one."""
        if min(self.input_size) < 32 and (self.uses_probe or catalog.backbones_in(self.model.name)):
            raise ValueError(
                "A backbone needs a data.size of 32 or more. Smaller pictures are enlarged."
            )
        if not self.uses_probe:
            if self.model.name == "auto":
                raise ValueError(
                    "Gradient training needs a model.name. Try -c finetune or -c scratch."
                )
            if "effort" in self.train.changed():
                raise ValueError(
                    "train.effort is for the default trainer; here, raise train.epochs."
                )
            return self
        if not self._has_pretrained_features:
            raise ValueError(
                f"train.method 'probe' needs pretrained backbones, not {self.model.name}."
            )
        idle = [
            f"{s}.{k}" for s, keys in _PROBE_KEYS.items() for k in getattr(self, s).changed() - keys
        ]
        idle += ["data.scaling"] * (self.data.scaling != "imagenet")
        if idle:
            raise ValueError(
                f"{min(idle)} is for gradient training, which the default trainer does not use. "
                "Remove it, or add -c finetune, -c scratch or -o train.method=gradient."
            )
        return self
