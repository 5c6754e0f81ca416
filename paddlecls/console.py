"""Notices, through the logger 'paddlecls', and progress bars. Users' text is never markup."""

import logging
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_PADDLES_FORMAT = "[%(asctime)-15s] [%(levelname)8s] %(filename)s:%(lineno)s - %(message)s"
_consoles_with_a_bar: list[Any] = []


class _Notices(logging.Handler):
    """Hands notices to the host program's own handlers, and shows them if none of those does.

    Plain propagation would also reach the handler that importing Paddle puts on the root logger.
    """

    def emit(self, record: logging.LogRecord) -> None:
        hosts = [
            handler
            for handler in logging.root.handlers
            if getattr(handler.formatter, "_fmt", "") != _PADDLES_FORMAT
        ]
        for handler in hosts:
            if record.levelno >= handler.level:
                handler.handle(record)
        if any(getattr(each, "stream", False) in (sys.stderr, sys.stdout) for each in hosts):
            return
        if _consoles_with_a_bar:
            _consoles_with_a_bar[-1].out(record.getMessage(), highlight=False)
        elif sys.stderr:
            print(record.getMessage(), file=sys.stderr, flush=True)


logger = logging.getLogger("paddlecls")
logger.addHandler(_Notices())
logger.propagate = False
if logger.level == logging.NOTSET:
    logger.setLevel(logging.INFO)


def printable(text: object) -> str:
    """Return `text` on one line, with nothing in it that a terminal would obey."""
    return _CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def notice(message: str) -> None:
    """Tell the user, in one line, what is being done."""
    logger.info("%s", printable(message))


def warn(message: str) -> None:
    """Tell the user, in one line, of something that was left out, guessed or is wrong."""
    logger.warning("%s", printable(message))


def count(number: int, noun: str, plural: str | None = None) -> str:
    """Return '1 picture' or '1,200 pictures'."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


@contextmanager
def progress(description: str, total: int | None, done: int = 0) -> Iterator[Callable[[int], None]]:
    """Show a bar with the time left, on a terminal only. Yields the function that advances it."""
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    is_shown = (console.is_terminal or console.is_jupyter) and logger.isEnabledFor(logging.INFO)
    if not is_shown or _consoles_with_a_bar:
        yield lambda _: None
        return
    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,  # the process's streams are not ours to replace
        redirect_stderr=False,
    ) as bar:
        task = bar.add_task(description, total=total, completed=done)
        _consoles_with_a_bar.append(console)
        try:
            yield lambda steps: bar.advance(task, steps)
        finally:
            _consoles_with_a_bar.remove(console)
