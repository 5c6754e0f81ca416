"""`paddlecls shrink`."""

from argparse import Namespace
from pathlib import Path

from paddlecls import shrinking
from paddlecls.cli import tables
from paddlecls.config import Config
from paddlecls.config.recipes import parse_overrides


def shrink(path: Path, recipe: Config, options: Namespace) -> None:
    """Teach the small model, and print its figures with what was lost and gained."""
    values = recipe.flattened()
    given = {
        key: values[key] for key in parse_overrides(options.overrides) if key in shrinking.KEYS
    }
    model = shrinking.shrink(path, options.photos, ms=options.ms, out=options.out, overrides=given)
    assert model.path
    tables.show_evaluation(model.evaluate())
    tables.say(f"Report    {model.path.with_name('report.html')}")
