"""Print docs/api.md from the docstrings. A test keeps the page up to date."""

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import paddlecls

INTRODUCTION = """# Python reference

[Using Python](python.md) has whole examples.
`tools/document_api.py` prints this page from the docstrings.
"""


def entry(name: str, thing: Any, level: int) -> str:
    """Return a heading with the call's form, and the docstring as Markdown."""
    is_called = inspect.isfunction(thing) or "Args:" in inspect.getdoc(thing)
    if is_called:
        given = inspect.signature(thing).parameters.values()
        bare = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
        name += str(inspect.Signature(bare))
    text, *sections = re.split(r"\n\n(Args|Attributes|Returns|Example):\n", inspect.getdoc(thing))
    parts = [f"{'#' * level} `{name}`", text]
    for title, body in zip(sections[::2], map(textwrap.dedent, sections[1::2]), strict=True):
        if title == "Example":
            code = re.sub(r"(?m)^(>>>|[.]{3}) ?", "", body)
            parts.append(f"```python\n{code}\n```")
        elif title == "Returns":
            parts.append(f"Returns: {' '.join(body.split())}")
        else:
            rows = re.findall(r"(?ms)^(\w+): (.*?)(?=^\w+: |\Z)", body)
            lines = (f"| `{key}` | {' '.join(meaning.split())} |" for key, meaning in rows)
            heading = "parameter" if title == "Args" else "attribute"
            parts.append("\n".join([f"| {heading} | meaning |", "| --- | --- |", *lines]))
    return "\n\n".join(parts) + "\n"


def entries(name: str) -> Iterator[str]:
    """Yield a public name's entry, and then those of its methods that have an example."""
    thing = getattr(paddlecls, name)
    yield entry(f"paddlecls.{name}", thing, 2)
    members = vars(thing).items() if inspect.isclass(thing) else ()
    properties = []
    for member, value in (each for each in members if each[0][0] != "_" and each[1].__doc__):
        if inspect.isfunction(value) and "Example:" in value.__doc__:
            yield entry(f"{name}.{member}", value, 3)
        elif isinstance(value, property | cached_property):
            properties.append(f"| `{member}` | {value.__doc__.splitlines()[0]} |")
    if properties:
        yield "\n".join([f"| property of `{name}` | meaning |", "| --- | --- |", *properties, ""])


names = sorted(set(paddlecls.__all__) - {"__version__"}, key=lambda name: (name[0].isupper(), name))
print(INTRODUCTION, *(text for name in names for text in entries(name)), sep="\n", end="")
