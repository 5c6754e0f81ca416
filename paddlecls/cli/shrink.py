"""`paddlecls shrink`."""

from argparse import Namespace
from pathlib import Path

from paddlecls import shrinking
from paddlecls.cli import tables
from paddlecls.config import READING_KEYS, Config
from paddlecls.config.recipes import parse_overrides


def shrink(path: Path, recipe: Config, options: Namespace) -> None:
    """Teach the small model, and print its figures with what was lost and gained."""
    keys = parse_overrides(options.overrides)  # any others have picked among a recipe's runs
    given = {key: value for key, value in keys.items() if key.startswith(READING_KEYS)}
    given["device"] = recipe.device
    model = shrinking.shrink(path, options.photos, ms=options.ms, out=options.out, overrides=given)
    assert model.path
    tables.show_evaluation(model.evaluate())
    tables.say(f"Report    {model.path.with_name('report.html')}")
