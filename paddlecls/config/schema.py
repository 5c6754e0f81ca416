"""A whole recipe, and the rules that span its sections."""

import re
from typing import Any

from pydantic import (
    Field,
    field_validator,
    model_validator,
)

from paddlecls import registry
from paddlecls.config.data_keys import DataConfig
from paddlecls.config.keys import Fraction, OpenFraction, Section, key
from paddlecls.config.model_keys import ModelConfig
from paddlecls.config.train_keys import AugmentConfig, TrainConfig

# These say how to read new pictures, so they apply to a model that is already trained.
READING_KEYS = (
    "device",
    "data.source",
    "data.encoding",
    "data.label_column",
    "data.class_level",
    "data.group",
    "data.keep_together",
    "data.multi_label",
    "decision.threshold",
    "report.heat_maps",
)
PROBE_KEYS: dict[str, set[str]] = {
    "train": {"method", "effort", "precision"},
    "model": {"name", "weights"},
    "augment": set(),
}


class DecisionConfig(Section):
    """How probabilities become an answer."""

    recall: dict[str, OpenFraction] = key(
        {}, "The share of a class that must be caught, as in `{defect: 0.99}`."
    )
    threshold: dict[str, Fraction] = key(
        {},
        "A class's threshold, set by hand, as in `{defect: 0.2}`. "
        "`infer`, `eval`, `export` and `serve` take it too.",
    )
    sure: OpenFraction = key(
        0.99, "How often the answers that are not marked unsure must be right."
    )

    @field_validator("recall", "threshold", mode="before")
    @classmethod
    def _classes_as_text(cls, value: Any) -> Any:
        return (
            {str(name): share for name, share in value.items()}
            if isinstance(value, dict)
            else value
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
    def method(self) -> str:
        """Which trainer runs: 'probe' or 'gradient'."""
        if self.train.method != "auto":
            return self.train.method
        return "probe" if self.model.pretrained and self._has_pretrained_features else "gradient"

    @property
    def input_size(self) -> tuple[int, int]:
        """The height and width of the network's input."""
        is_large = self.model.name == "auto" or registry.backbones_in(self.model.name)
        return self.data.size or ((224, 224) if is_large else (64, 64))

    @property
    def _has_pretrained_features(self) -> bool:
        return all(name in ("auto", *registry.PRETRAINED) for name in self.model.name.split("+"))

    @model_validator(mode="after")
    def _no_idle_keys(self) -> "Config":
        """A key that would silently do nothing is as bad as a misspelt one."""
        is_probe = self.method == "probe"
        if min(self.input_size) < 32 and (is_probe or registry.backbones_in(self.model.name)):
            raise ValueError(
                "A backbone needs a data.size of 32 or more. Smaller pictures are enlarged."
            )
        if not is_probe:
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
            f"{s}.{k}" for s, keys in PROBE_KEYS.items() for k in getattr(self, s).changed() - keys
        ]
        idle += [f"train.precision={self.train.precision}"] * self.train.precision.endswith("16")
        idle += ["data.scaling"] * (self.data.scaling != "imagenet")
        if idle:
            raise ValueError(
                f"{min(idle)} is for gradient training, which the default trainer does not use. "
                "Remove it, or add -c finetune, -c scratch or -o train.method=gradient."
            )
        return self
