"""`paddlecls compare`."""

import json
from argparse import Namespace

from paddlecls.cli.tables import say, table
from paddlecls.comparison import results
from paddlecls.console import count, notice


def compare(options: Namespace) -> None:
    """Print the table or the JSON, and say where the page is."""
    found = results.compare(options.runs, options.on, out=options.out, overrides=options.overrides)
    if options.json:
        print(json.dumps(found.as_list()))
    else:
        show_comparison(found)
    notice(f"Report: {found.page}")


def show_comparison(comparison: results.Comparison) -> None:
    """Print the settings that differ, the figures, and last the verdict with its notes."""
    if comparison.settings:
        names = [result.run for result in comparison.results]
        rows = ((key, *values) for key, values in comparison.settings.items())
        table([("setting", *names), *rows], text_columns=1 + len(names))
        say()
    table([results.HEADINGS, *(result.cells() for result in comparison.results)])
    say()
    say(f"Data      {count(comparison.count, 'held-out picture')} of {comparison.data}")
    say(f"Result    {comparison.headline}")
    for pair in comparison.pairs:
        say(f"          {pair}")
    for result in comparison.results:
        if result.other_classes:
            classes = ", ".join(result.other_classes)
            say(f"Apart     {result.run} on {classes}: {result.other_accuracy}")
    for note in comparison.notes:
        say(f"Note      {note}")
