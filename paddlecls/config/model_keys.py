"""A recipe's `model` section."""

import contextlib
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    field_validator,
    model_validator,
)

from paddlecls import registry
from paddlecls.config.keys import Count, Fraction, Listed, Section, key
from paddlecls.errors import suggest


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


class ModelConfig(Section):
    """The network."""

    name: str = key(
        "auto",
        "`auto` lets the default trainer choose. Networks: "
        + ", ".join(f"`{name}`" for name in registry.NETWORKS)
        + ". Backbones, which `+` joins: "
        + ", ".join(f"`{name}`" for name in registry.BACKBONES)
        + ". Your own Layer: `nets.py:MyNet` or `package.module:MyNet`.",
    )
    args: Annotated[dict[str, Any], BeforeValidator(_typed)] = key(
        {}, "Further arguments for your own Layer."
    )
    pretrained: bool = key(True, "Whether a backbone starts from its published weights.")
    weights: str | None = key(
        None, "A run, or a local `.safetensors` or `.pdparams` file, to start from instead."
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
        by_class = {built.rpartition(":")[2]: known for known, built in registry.NETWORKS.items()}
        name = by_class.get(name, name)  # the tutorials say MyCNN
        if (
            name in ("auto", *registry.NETWORKS)
            or registry.is_users_layer(name)
            or registry.backbones_in(name)
        ):
            return name
        wrong = next((part for part in name.split("+") if part not in registry.BACKBONES), name)
        choices = [*registry.BACKBONES, *(() if "+" in name else registry.NETWORKS)]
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
        if self.args and not registry.is_users_layer(self.name):
            raise ValueError("args is for your own Layer, named like nets.py:MyNet.")
        if self.name != "auto" and not registry.backbones_in(self.name):
            head_keys = set() if self.name == "mlp" else {"hidden", "activation"}
            if idle := self.changed() & {"freeze", "pool", *head_keys}:
                raise ValueError(f"{min(idle)} has no effect on {self.name}; it is for backbones.")
        return self
