"""What travels with a model's weights, in the model file and in every export."""

import base64
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from paddlecls.data.transforms import Preprocess
from paddlecls.errors import InputError

FORMAT_VERSION = 1
CHOSE_THE_EPOCH = (
    "Pictures scored here also chose which epoch to keep, so the figures are a little high."
)


class Card(BaseModel):
    """All that is needed to use a network rightly."""

    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    description: str  # the network, in words
    has_own_layer: bool = False  # oneDNN gets some graphs wrong, so it never runs a user's
    trained_on: str
    classes: list[str]
    preprocess: Preprocess
    unfamiliar_below: float
    thresholds: dict[str, float] = {}
    trained_digests: str = ""  # the first 8 bytes of each training file's SHA-256, in base 64
    choosing_digests: str = ""  # the same for the files that chose the epoch to keep

    @classmethod
    def read(cls, stored: Any, origin: object) -> "Card":
        """Check a card from a file."""
        if not isinstance(stored, dict) or not isinstance(stored.get("format_version"), int):
            raise InputError(
                f"{origin} is not a paddlecls model. Give a run's folder, "
                "its model.safetensors, or an export."
            )
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{origin} has format version {stored['format_version']}, and this paddlecls reads "
                f"up to {FORMAT_VERSION}. Upgrade paddlecls."
            )
        try:
            return cls.model_validate(stored)
        except ValidationError as error:
            raise InputError(
                f"{origin} is damaged: its '{error.errors()[0]['loc'][0]}' is wrong. Copy it again."
            ) from error

    @property
    def thresholds_by_id(self) -> dict[int, float]:
        """The thresholds, by class number."""
        return {self.classes.index(name): value for name, value in self.thresholds.items()}


def among(digests: np.ndarray, packed: str) -> np.ndarray:
    """Tell which of a survey's digests are in a card's text."""
    return np.isin(_shortened(digests), np.frombuffer(base64.b64decode(packed), "<u8"))


def pack_digests(digests: np.ndarray) -> str:
    """Return digests as a card keeps them."""
    return base64.b64encode(np.unique(_shortened(digests)).tobytes()).decode()


def _shortened(digests: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(digests).view("<u8")[::2]
