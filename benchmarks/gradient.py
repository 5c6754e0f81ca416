"""Whole runs of gradient training: ours, PyTorch's, and stock Paddle's for the tutorial."""

import sys
from pathlib import Path

from runs import GradientCase, train_ours, train_torch
from timing import PEERS, beside, header, metrics, parser, row, scratch, timed, warm_up

CASES = {
    "my_cnn": GradientCase("my_cnn", epochs=50),
    "multi_scale_fusion": GradientCase("multi_scale_fusion", epochs=20),
    "dense_cnn": GradientCase("dense_cnn", epochs=3),
    "my_cnn_cropped": GradientCase("my_cnn", epochs=50, crop=0.8),
    "dense_cnn_cropped": GradientCase("dense_cnn", epochs=3, crop=0.8),
    "cifar_cnn": GradientCase("cifar_cnn", 10, 32, 32, "adam"),
    "cifar_cnn_cropped": GradientCase("cifar_cnn", 10, 32, 32, "adam", 0.8),
    "resnet18_64": GradientCase("resnet18", 5, 64, 32, "adam", 0.8),
    "resnet18_224": GradientCase("resnet18", 1, 224, 16, "adam", 0.8),
}

arguments = parser(__doc__)
arguments.add_argument("photos", type=Path, help="class folders")
arguments.add_argument("cases", nargs="+", choices=CASES)
arguments.add_argument("--stock", action="store_true", help="for the first three cases")
options = arguments.parse_args()

warm_up(
    [
        (sys.executable, "-c", "import paddle, matplotlib.figure, scipy.sparse"),
        (options.peers, "-c", "import torchvision"),
    ]
)
header("case", "ours", "PyTorch", *["stock Paddle"] * options.stock, "our memory", "accuracies")
for name in options.cases:
    case = CASES[name]
    with scratch() as folder:
        ours = train_ours(options.photos, case, folder / "run")
        accuracies = [metrics(folder / "run")["accuracy"]]
    peers = [train_torch(options.peers, options.photos, case)]
    if options.stock:
        script = PEERS / "plain_paddle.py"
        peers.append(timed(sys.executable, script, options.photos, case.network, case.epochs))
    accuracies += [peer.json["accuracy"] for peer in peers]
    row(
        name,
        f"{ours.seconds:.0f} s",
        *(beside(peer.seconds, ours.seconds) for peer in peers),
        f"{ours.gigabytes:.1f} GB",
        ", ".join(f"{accuracy:.1%}" for accuracy in accuracies),
    )
