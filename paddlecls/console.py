"""Progress and notices, on standard error. Users' text is printed as text, never as markup."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: object) -> str:
    """Return `text` on one line, with nothing in it that a terminal would obey."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def notice(message: str) -> None:
    """Tell the user one line."""
    print(printable(message), file=sys.stderr, flush=True)


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return '1 picture' or '1,200 pictures'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


@contextmanager
def progress(description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, on a terminal only. Yields the function that advances it."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
        disable=not (console.is_terminal or console.is_jupyter),
    ) as bar:
        task = bar.add_task(description, total=total, completed=done)
        yield lambda steps: bar.advance(task, steps)
