"""Print docs/recipes.md's tables of keys from the schema. A test keeps the page up to date."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from paddlecls.config import Config
from paddlecls.config.keys import Section


def table(prefix: str, section: type[Section]) -> str:
    """Return one section's keys as Markdown."""
    rows = [
        f"| `{prefix}{name}` | {'' if field.default is None else f'`{json.dumps(field.default)}`'} "
        f"| {field.description} |".replace('"', "")
        for name, field in section.model_fields.items()
        if field.description
    ]
    return "\n".join(["| key | default | meaning |", "| --- | --- | --- |", *rows])


print(table("", Config))
for name, section in Config():
    if isinstance(section, Section):
        print(f"\n### {name}\n\n{section.__doc__}\n\n{table(f'{name}.', type(section))}")
