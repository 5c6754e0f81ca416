"""What the sections of a recipe are made of. docs/recipes.md is generated from their keys."""

from typing import Annotated, Any, Literal, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationInfo,
    field_validator,
)

Fraction = Annotated[float, Field(ge=0, le=1)]
OpenFraction = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
Side = Annotated[int, Field(ge=8, le=2048)]
Listed = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value])


def key(default: Any, description: str, **rules: Any) -> Any:
    """Declare a key with its default and its line in the manual."""
    return Field(default, description=description, **rules)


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
