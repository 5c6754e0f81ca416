"""Parsing a command line, with a helpful line for each mistake."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from paddlecls import __version__
from paddlecls.cli.options import COMMANDS
from paddlecls.errors import InputError, suggest


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


class _StoreOnce(argparse.Action):
    """argparse would keep the last of an option's values, and drop the others without a word."""

    is_given = False

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        options: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        if self.is_given and self.option_strings:
            parser.error(f"{'/'.join(self.option_strings)} is given twice, and takes one value")
        self.is_given = True
        setattr(options, self.dest, values)


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. Options and paths may come in any order."""
    if not arguments or arguments[0].startswith("-"):
        overview = _Parser(
            prog="paddlecls",
            description="From a folder of photos to a classifier. "
            "Start with: paddlecls train photos/",
        )
        overview.add_argument("--version", action="version", version=f"paddlecls {__version__}")
        listed = overview.add_subparsers(title="commands", metavar="COMMAND", required=True)
        for name, (summary, _) in COMMANDS.items():
            listed.add_parser(name, help=summary)
        overview.parse_args(arguments or ["--help"])
    command, *rest = arguments
    if command not in COMMANDS:
        raise InputError(f"There is no command '{command}'. {suggest(command, COMMANDS)}")
    summary, add_options = COMMANDS[command]
    parser = _Parser(
        f"paddlecls {command}", description=f"{summary.capitalize()}.", allow_abbrev=False
    )
    for action in (None, "store"):
        parser.register("action", action, _StoreOnce)
    add_options(parser.add_argument)
    options, unknown = (
        parser.parse_known_args(rest) if "--" in rest else parser.parse_known_intermixed_args(rest)
    )
    if unknown and unknown[0].startswith("-"):
        raise InputError(
            f"'{command}' has no option {unknown[0]}. "
            f"{suggest(unknown[0].partition('=')[0], parser._option_string_actions)}"
        )
    if unknown:
        parser.error(
            f"'{unknown[0]}' is one argument too many; put quotes round a path with spaces"
        )
    if "config" in options and "model" in options:
        given = [options.model, options.config, getattr(options, "classes", None)]
        if sum(map(bool, given)) != 1:
            by_names = ", or else give --classes" * ("classes" in options)
            parser.error(f"name a model, with either -m MODEL or -c CONFIG{by_names}")
    options.command = command
    return options
