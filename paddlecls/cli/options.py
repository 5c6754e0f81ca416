"""The commands and their options."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from functools import partial
from pathlib import Path

Add = Callable[..., object]  # a parser's add_argument
_SOURCE = "class folders, a zip or tar, list files, a table, cifar10 or fashion-mnist"


def _train(add: Add) -> None:
    add("sources", nargs="*", metavar="SOURCE", help=f"{_SOURCE}; several make one set")
    add("-c", "--config", help="a recipe's path, or a shipped name such as finetune or scratch")
    _overrides(add)
    add("--out", type=Path, metavar="RUN", help="the run's folder (default: a new one under runs/)")
    add("--resume", action="store_true", help="go on from the last checkpoint, or for more epochs")


def _eval(add: Add) -> None:
    _model(add)
    add("source", nargs="?", metavar="SOURCE", help=f"{_SOURCE} (default: the run's held-out ones)")
    add("--json", action="store_true", help="print one JSON object")
    add("--list", action="store_true", help="also print each picture's true and predicted class")
    add("--report", action="store_true", help="also write report.html")
    add("--out", type=Path, metavar="DIR", help="a new folder for results (default: under runs/)")


def _infer(add: Add) -> None:
    _model(add)
    add("--classes", metavar="NAMES", help='no model: go by these names alone, as in "deer,fox"')
    add(
        "paths",
        nargs="*",
        metavar="PATH",
        help="pictures, folders or archives (default: one evaluation picture a class)",
    )
    add("--top-k", type=_positive, metavar="K", help="classes to show (default: 5 in JSON, else 3)")
    add("--json", action="store_true", help="print one JSON array")
    add_file = partial(add, type=Path, metavar="FILE")
    add_file("--csv", help="write a CSV")
    add_file("--plot", help="draw the first 24 pictures beside their probabilities")
    add("--explain", action="store_true", help="draw heat maps (to --plot, or a new explain.png)")
    add("--least-sure-first", action="store_true", help="list the pictures in that order")
    add("--sort-into", type=Path, metavar="DIR", help="copy each picture into its class's folder")


def _label(add: Add) -> None:
    add("photos", metavar="PHOTOS", help="a folder of photos")
    add("--classes", metavar="NAMES", help='start from these names, as in "deer,fox,empty"')
    add("-m", "--model", help="start from this model's guesses, and review its run's suspects")
    add("--labels", type=Path, metavar="FILE", help="default: labels.csv in the folder of photos")
    add("--port", type=int, metavar="N", help="default: any that is free")
    add("--no-browser", action="store_true", help="only print the page's address")


def _compare(add: Add) -> None:
    add("runs", nargs="+", metavar="RUN", help="runs' folders, model files or exports")
    add("--on", metavar="SOURCE", help="labelled pictures (default: the runs' held-out ones)")
    add("--json", action="store_true", help="print one JSON array")
    add("--out", type=Path, metavar="DIR", help="a new folder for the page (default: under runs/)")
    _overrides(add)


def _shrink(add: Add) -> None:
    _model(add)
    add("photos", nargs="*", metavar="PHOTOS", help="more photos to learn from, without labels")
    add("--ms", type=float, metavar="N", help="the most milliseconds that one picture may take")
    add("--out", type=Path, metavar="RUN", help="the run's folder (default: a new one under runs/)")


def _check(add: Add) -> None:
    add("sources", nargs="+", metavar="SOURCE", help=_SOURCE)
    _overrides(add)
    add("--json", action="store_true", help="print one JSON object, with every file")


def _export(add: Add) -> None:
    _model(add)
    formats = ("paddle", "onnx", "pdparams")
    add("--format", choices=formats, default="paddle", help="default: paddle")
    add("--out", type=Path, required=True, metavar="DIR", help="a new folder")


def _serve(add: Add) -> None:
    _model(add)
    add("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine only")
    add("--port", type=int, default=8000, metavar="N", help="default: 8000")


def _weights(add: Add) -> None:
    add("folder", type=Path, metavar="FOLDER")
    add("names", nargs="*", metavar="NAME", help="backbones, or text; default: what training uses")


def _model(add: Add) -> None:
    add("-m", "--model", help="a run's folder, its model.safetensors, or an export")
    add("-c", "--config", help="a recipe, standing for its newest run")
    _overrides(add)


def _overrides(add: Add) -> None:
    add(
        "-o",
        "--override",
        dest="overrides",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="set a recipe's key; repeatable",
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise ArgumentTypeError(f"'{text}' should be a whole number from 1")
    return int(text)


COMMANDS: dict[str, tuple[str, Callable[[Add], None]]] = {
    "train": ("train a classifier", _train),
    "eval": ("score a model on labelled pictures", _eval),
    "infer": ("classify pictures", _infer),
    "label": ("label a folder of photos in the browser, helped by a model", _label),
    "compare": ("compare models on pictures that none of them trained on", _compare),
    "shrink": ("teach a small, quick model from a large one", _shrink),
    "check": ("look for what is wrong with a set of pictures", _check),
    "export": ("write a model for Paddle Inference or ONNX, and verify it", _export),
    "serve": ("classify pictures over HTTP, with a page to drop them on", _serve),
    "weights": ("gather the pretrained weights in a folder, for an offline machine", _weights),
}
