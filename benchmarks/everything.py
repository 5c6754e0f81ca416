"""Every feature through each interface, on an input and on ten times as much."""

import http.client
import importlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runs import GradientCase, train_ours, train_torch
from timing import (
    PADDLECLS,
    PEERS,
    beside,
    header,
    parser,
    pictures_in,
    row,
    scratch,
    serving,
    timed,
    warm_up,
)

import paddlecls

GRADIENT = GradientCase("my_cnn", epochs=10)
LIBRARIES = "import paddle, onnx, onnxruntime, matplotlib.figure, scipy.sparse"


def draw_sets(source: Path, folder: Path, count: int) -> tuple[Path, Path]:
    """Copy `count` pictures to train on, and as many others."""
    classes = sorted(path for path in source.iterdir() if path.is_dir())
    each = count // len(classes)
    for class_folder in classes:
        for number, path in enumerate(pictures_in(class_folder)[: 2 * each]):
            target = folder / ("new" if number % 2 else "known") / class_folder.name
            target.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, target)
    return folder / "known", folder / "new"


def seconds(call: Callable[..., object], *given: object, **named: object) -> float:
    start = time.perf_counter()
    call(*given, **named)
    return time.perf_counter() - start


def post_all(port: int, paths: list[Path]) -> None:
    def post(path: Path) -> None:
        connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        connection.request("POST", "/predict", path.read_bytes())
        assert connection.getresponse().status == 200

    with ThreadPoolExecutor(16) as clients:
        list(clients.map(post, paths))


def show(feature: str, command: float, python: float | None, peer: float, peer_is: str) -> None:
    in_python = "" if python is None else f"{python:.1f} s"
    row(feature, f"{command:.1f} s", in_python, beside(peer, command), peer_is)


def measure(known: Path, new: Path, folder: Path) -> None:
    run, head = folder / "run", folder / "head.npz"
    os.chdir(folder)  # eval writes under runs/

    def command(*words: object) -> float:
        return timed(*PADDLECLS, *words).seconds

    def peer(script: str, *words: object) -> float:
        return timed(options.peers, PEERS / script, *words).seconds

    trained = command("train", known, "--out", run)
    with scratch():
        in_python = seconds(paddlecls.train, known, out="python")
    show("train", trained, in_python, peer("expert.py", "train", known, head), "the expert")
    show(
        "train, MyCNN",
        train_ours(known, GRADIENT, folder / "cnn").seconds,
        seconds(paddlecls.train, known, config="animals", overrides=GRADIENT.overrides),
        train_torch(options.peers, known, GRADIENT).seconds,
        "PyTorch",
    )
    expert = peer("expert.py", "predict", new, head)
    predicted = seconds(lambda: paddlecls.load(run).predict(new))
    show("infer", command("infer", "-m", run, new, "--json"), predicted, expert, "the expert")
    evaluated = seconds(lambda: paddlecls.load(run).evaluate(new))
    plain = command("eval", "-m", run, new)
    show("eval", plain, evaluated, expert, "the expert")
    show("eval --report", command("eval", "-m", run, new, "--report"), None, plain, "eval alone")
    with serving(run) as (_, port):
        served = seconds(post_all, port, pictures_in(new))
    show("serve, once started", served, None, predicted, "predict, in Python")
    checked = seconds(paddlecls.check, known)
    show(
        "check",
        command("check", known),
        checked,
        peer("cleanvision_check.py", known),
        "cleanvision",
    )
    show(
        "export, ONNX",
        command("export", "-m", run, "--format", "onnx", "--out", "onnx"),
        seconds(paddlecls.export, run, "onnx-from-python"),
        peer("timm_export.py", folder / "peer.onnx"),
        "torch.onnx, unverified",
    )


arguments = parser(__doc__)
arguments.add_argument("photos", type=Path, help="class folders, with 20 times --count pictures")
arguments.add_argument("--count", type=int, default=50, help="pictures in the smaller input")
options = arguments.parse_args()
photos = options.photos.absolute()

warm_up([(sys.executable, "-c", LIBRARIES), (options.peers, "-c", "import timm, cleanvision")])
for module in ("models", "pipeline", "deploy.export"):
    importlib.import_module(f"paddlecls.{module}")  # the Python column leaves imports out
header("start-up", "ours", "bare Python")
bare = timed(sys.executable, "-c", "pass").seconds
row("--help", f"{timed(*PADDLECLS, '--help').seconds:.2f} s", f"{bare:.2f} s")
for count in (options.count, 10 * options.count):
    header(f"{count} photos", "command", "Python", "peer", "the peer is")
    with scratch() as folder:
        measure(*draw_sets(photos, folder, count), folder)
        os.chdir(photos)
