"""A recipe's `data` section."""

import codecs
import re
from typing import Annotated, Any, Literal

from pydantic import (
    field_validator,
)

from paddlecls.config.keys import Count, Listed, OpenFraction, Section, Side, key

SAMPLE_SOURCE = "sample:animals"
NAMED_SOURCES = ("cifar10", "fashion-mnist", "fashion_mnist")


class DataConfig(Section):
    """Where the pictures are, how they are split, and how they reach the network."""

    source: str | tuple[str, ...] | None = key(
        None,
        "A folder, archive, list or table; `cifar10`, `fashion-mnist` or `sample:animals`. "
        "A list of several makes one set.",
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
        None, "The folder level that names the class. Set, the folders overrule a table's labels."
    )
    label_column: str | None = key(
        None,
        "The column of a table that holds the labels, if that is unclear; or several: A,B,C.",
    )
    multi_label: bool | None = key(
        None, "Whether a picture may have several labels, where the source leaves that unclear."
    )
    encoding: str | None = key(
        None, "The encoding of lists, tables and an archive's names, if not UTF-8."
    )
    levels: tuple[float, float] | None = key(
        None,
        "The values that become black and white in 16-bit or float pictures, as `[0, 4095]`. "
        "Unset, they are measured on the training pictures.",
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
