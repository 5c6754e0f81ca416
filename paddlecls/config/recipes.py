"""Reading recipes and overrides into a Config, and writing one back."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from paddlecls import limits
from paddlecls.config.keys import Section
from paddlecls.config.schema import Config
from paddlecls.errors import InputError, suggest

Overrides = Mapping[str, Any] | Iterable[str]

_PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the recipes inside the package; a checkout keeps them at its top.
_SHIPPED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
_NULLS = ("", "~", "null", "none")
_MOST_PARENTS = 8


class _TextLoader(yaml.BaseLoader):
    """Leaves typing to the schema, so that 1e-3 is a number and a folder called 2024 is not."""

    def construct_scalar(self, node: Any) -> Any:
        text = super().construct_scalar(node)
        return None if node.style is None and text.lower() in _NULLS else text

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        keys = [str(name.value) for name, _ in node.value]
        for at, name in enumerate(keys):
            if keys.index(name) < at:
                raise yaml.MarkedYAMLError(
                    None, None, f"'{name}' is set twice", node.value[at][0].start_mark
                )
        return {
            k: self.construct_object(v, deep) for k, (_, v) in zip(keys, node.value, strict=True)
        }


def shipped_recipes() -> dict[str, Path]:
    """Return the recipes that come with the package, by name."""
    return {path.stem: path for path in sorted(_SHIPPED.glob("*.yaml"))}


def recipe_name(recipe: str | os.PathLike[str]) -> str:
    """Return the name under which a recipe's runs are filed."""
    return _find(recipe, Path()).stem


def recipe_identity(recipe: str | os.PathLike[str]) -> str:
    """Return what tells a recipe from another of the same name, and loads it again."""
    path = _find(recipe, Path()).resolve()
    # A clone's configs/ and an installed package's hold the same recipes.
    if path.parent.name == "configs" and path.stem in shipped_recipes():
        return path.stem
    here = Path.cwd().resolve()
    return (path.relative_to(here) if path.is_relative_to(here) else path).as_posix()


def load_recipe(recipe: str | os.PathLike[str] | None = None, overrides: Overrides = ()) -> Config:
    """Read a recipe by path or by name, and apply `overrides` such as 'train.epochs=5'."""
    values = _read(_find(recipe, Path()), 0) if recipe is not None else {}
    overridden = parse_overrides(overrides)
    for name, value in overridden.items():
        _assign(values, name, os.fspath(value) if isinstance(value, os.PathLike) else value)
    try:
        return Config.model_validate(values)
    except ValidationError as error:
        name, problem = _explain(error)
        in_file = recipe is not None and name and not any(o.startswith(name) for o in overridden)
        raise InputError(f"{recipe}: {problem}" if in_file else problem) from None


def parse_overrides(overrides: Overrides) -> dict[str, Any]:
    """Return values by dotted key, from a mapping or from 'key=value' texts."""
    if isinstance(overrides, Mapping):
        return dict(overrides)
    return dict(map(_parse_override, [overrides] if isinstance(overrides, str) else overrides))


def naming_layer(layer: object) -> dict[str, str]:
    """Return the override that stands for a Layer given from Python, if one was."""
    return {} if layer is None else {"model.name": f"python:{type(layer).__name__}"}


def dump_recipe(config: Config) -> str:
    """Return YAML that `load_recipe` reads back as the same Config."""
    return yaml.safe_dump(config.model_dump(mode="json"), allow_unicode=True, sort_keys=False)


def _find(recipe: str | os.PathLike[str], beside: Path) -> Path:
    path, shipped = beside / recipe, shipped_recipes()
    if path.is_file():
        return path
    name = re.sub(r"^configs[/\\]|\.yaml$", "", os.fspath(recipe)).replace("-", "_")
    if name not in shipped:
        raise InputError(f"There is no recipe '{recipe}'. {suggest(name, shipped)}")
    return shipped[name]


def _read(path: Path, depth: int) -> dict[str, Any]:
    if path.stat().st_size > limits.RECIPE_BYTES or depth > _MOST_PARENTS:
        raise InputError(f"{path} is too large for a recipe, or extends itself.")
    try:
        written = yaml.load(path.read_bytes(), _TextLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise InputError(
            f"{path}, line {line}: {error.problem}. Write 'key: value', indent with spaces, "
            "and put Windows paths in single quotes."
        ) from None
    except (yaml.YAMLError, RecursionError):
        raise InputError(f"{path} is not YAML in UTF-8. Save it as UTF-8.") from None
    if not isinstance(written, dict):
        raise InputError(f"{path} should hold lines of 'key: value', as the shipped recipes do.")
    parent = written.pop("extends", None)
    values = _read(_find(str(parent), path.parent), depth + 1) if parent else {}
    for name, value in written.items():
        _assign(values, name, value)
    return values


def _parse_override(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(f"-o {text}: write key=value, as in -o train.epochs=5.")
    if value.startswith(("{", "[")) and value.endswith(("}", "]")):
        try:
            return name, yaml.load(re.sub(r":(?=[\d.])", ": ", value), _TextLoader)
        except yaml.YAMLError:
            raise InputError(
                f"-o {text}: write a list as [1, 2] and a mapping as {{a: 1}}."
            ) from None
    return name, None if value.lower() in _NULLS else value


def _assign(values: dict[str, Any], name: str, value: Any) -> None:
    """Set a dotted key. A section is merged key by key, so that a recipe says only what differs."""
    if _section(name) and (value is None or isinstance(value, dict)):
        for inner, inner_value in (value or {}).items():
            _assign(values, f"{name}.{inner}", inner_value)
        return
    *sections, last = name.split(".", 2)
    for section in sections:
        if not isinstance(values.get(section), dict):
            values[section] = {}
        values = values[section]
    values[last] = value


def _section(name: str) -> type[Section] | None:
    kind = Config.model_fields[name].annotation if name in Config.model_fields else None
    return kind if isinstance(kind, type) and issubclass(kind, Section) else None


def all_keys() -> list[str]:
    """Return every dotted key."""
    inner = [
        f"{name}.{k}"
        for name in Config.model_fields
        if (s := _section(name))
        for k in s.model_fields
    ]
    return [*Config.model_fields, *inner]


def _explain(error: ValidationError) -> tuple[str, str]:
    """Return the first faulty key, and one line about it."""
    problems = error.errors()
    first = problems[0]
    name = ".".join(
        map(str, first["loc"][: 2 if first["loc"] and _section(str(first["loc"][0])) else 1])
    )
    if first["type"] == "extra_forbidden":
        if isinstance(first["input"], dict) and first["input"] and "." not in name:
            name += f".{next(iter(first['input']))}"
        elsewhere = [k for k in all_keys() if k.rpartition(".")[2] == name.rpartition(".")[2]]
        advice = (
            f"Did you mean '{elsewhere[0]}'?"
            if elsewhere
            else suggest(name.lower(), all_keys(), "docs/recipes.md lists the keys.")
        )
        return name, f"There is no key '{name}'. {advice}"
    if first["type"] == "value_error":
        return name, f"{name}: {first['ctx']['error']}".removeprefix(": ")
    wanted = (
        p["msg"].removeprefix("Input should be ").split(", unable")[0]
        for p in problems
        if p["loc"][:2] == first["loc"][:2]
    )
    shown = (
        first["input"]
        if isinstance(first["input"], str | int | float | None)
        else "a list or mapping"
    )
    expected = (
        "a section of keys" if first["type"] == "model_type" else " or ".join(dict.fromkeys(wanted))
    )
    return name, f"{name} should be {expected}, not {str(shown)[:80]!r}."
