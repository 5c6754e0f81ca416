"""The commands and their options."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from paddlecls import __version__
from paddlecls.errors import InputError, suggest

_SOURCE = "class folders, a zip or tar, list files, a CSV, cifar10 or fashion-mnist"
_SUMMARIES = {
    "train": "train a classifier",
    "eval": "score a model on labelled pictures",
    "infer": "classify pictures",
    "check": "look for what is wrong with a set of pictures",
    "export": "write a model for Paddle Inference or ONNX, and verify it",
    "serve": "classify pictures over HTTP, with a page to drop them on",
    "weights": "gather the pretrained weights in a folder, for a machine with no network",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See '{self.prog} --help'.")


def parse(arguments: Sequence[str]) -> argparse.Namespace:
    """Parse a command line. Options and paths may come in any order."""
    if not arguments or arguments[0].startswith("-"):
        overview = _Parser(
            prog="paddlecls",
            description="From a folder of photos to a classifier. Start with: "
            "paddlecls train photos/",
        )
        overview.add_argument("--version", action="version", version=f"paddlecls {__version__}")
        listed = overview.add_subparsers(title="commands", metavar="COMMAND", required=True)
        for name, summary in _SUMMARIES.items():
            listed.add_parser(name, help=summary)
        overview.parse_args(arguments or ["--help"])
    command, *rest = arguments
    if command not in _SUMMARIES:
        raise InputError(f"There is no command '{command}'. {suggest(command, _SUMMARIES)}")
    parser = _parser_for(command)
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
    if "model" in options and bool(options.model) == bool(options.config):
        parser.error("name a model, with either -m MODEL or -c CONFIG")
    options.command = command
    return options


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"'{text}' should be a whole number from 1")
    return int(text)


def _parser_for(command: str) -> _Parser:
    parser = _Parser(
        prog=f"paddlecls {command}",
        description=_SUMMARIES[command].capitalize() + ".",
        allow_abbrev=False,
    )
    add = parser.add_argument
    if command in ("eval", "infer", "export", "serve"):
        add("-m", "--model", help="a run's folder, its model.safetensors, or an export")
        add("-c", "--config", help="a recipe, standing for its newest run")
    if command != "weights":
        add(
            "-o",
            "--override",
            dest="overrides",
            action="append",
            default=[],
            metavar="KEY=VALUE",
            help="set a recipe's key; repeatable",
        )
    if command == "train":
        add("source", nargs="?", metavar="SOURCE", help=_SOURCE)
        add(
            "-c",
            "--config",
            help="a recipe's path, or a shipped name such as animals, finetune or scratch",
        )
        add(
            "--out",
            type=Path,
            metavar="RUN",
            help="the run's folder (default: a new one under runs/)",
        )
        add("--resume", action="store_true", help="go on from the run's last checkpoint")
    elif command == "eval":
        add(
            "source",
            nargs="?",
            metavar="SOURCE",
            help=f"{_SOURCE} (default: the run's own held-out pictures)",
        )
        add("--json", action="store_true", help="print one JSON object")
        add(
            "--list", action="store_true", help="also print each picture's true and predicted class"
        )
        add("--report", action="store_true", help="also write report.html")
        add(
            "--out",
            type=Path,
            metavar="DIR",
            help="a new folder for predictions.csv and the rest (default: under runs/)",
        )
    elif command == "infer":
        add(
            "paths",
            nargs="*",
            metavar="PATH",
            help="pictures, folders or archives (default: one evaluation picture a class)",
        )
        add(
            "--top-k",
            type=_positive,
            metavar="K",
            help="classes to show for each picture (default: 5 in JSON, else 3)",
        )
        add("--json", action="store_true", help="print one JSON array")
        add("--csv", type=Path, metavar="FILE", help="write a CSV")
        add(
            "--plot",
            type=Path,
            metavar="FILE",
            help="draw the first 24 pictures beside their probabilities",
        )
        add(
            "--explain",
            action="store_true",
            help="draw them as heat maps (to --plot, or a new explain.png)",
        )
        add(
            "--sort-into",
            type=Path,
            metavar="DIR",
            help="copy each picture into a folder named for its class",
        )
    elif command == "check":
        add("source", metavar="SOURCE", help=_SOURCE)
        add("--json", action="store_true", help="print one JSON object, with every file")
    elif command == "export":
        add(
            "--format",
            choices=("paddle", "onnx", "pdparams"),
            default="paddle",
            help="default: paddle",
        )
        add("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    elif command == "serve":
        add("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine only")
        add("--port", type=int, default=8000, metavar="N", help="default: 8000")
    else:
        add("folder", type=Path, metavar="FOLDER")
        add(
            "names",
            nargs="*",
            metavar="BACKBONE",
            help="default: all that training can choose by itself",
        )
    return parser
