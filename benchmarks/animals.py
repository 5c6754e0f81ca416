"""Whole runs of the rare-animals recipe: ours, stock Paddle's and PyTorch's."""

import sys
from pathlib import Path

from timing import PADDLECLS, PEERS, header, metrics, parser, row, scratch, timed, warm_up

arguments = parser(__doc__)
arguments.add_argument("photos", type=Path, help="class folders")
arguments.add_argument("--epochs", type=int, nargs=3, default=[50, 50, 50], help="for each network")
options = arguments.parse_args()

header(
    "network",
    "epochs",
    "ours",
    "stock Paddle",
    "PyTorch",
    "our memory",
    "accuracies, in that order",
)
for network, epochs in zip(
    ("my_cnn", "multi_scale_fusion", "dense_cnn"), options.epochs, strict=True
):
    warm_up(
        [
            (sys.executable, "-c", "import paddle, matplotlib.figure, scipy.sparse"),
            (options.peers, "-c", "import torch"),
        ]
    )
    with scratch() as folder:
        keys = ("-o", f"model.name={network}", "-o", f"train.epochs={epochs}")
        ours = timed(
            *PADDLECLS, "train", "-c", "animals", options.photos, *keys, "--out", folder / "run"
        )
        accuracies = [metrics(folder / "run")["accuracy"]]
    peers = [
        timed(python, PEERS / script, options.photos, network, epochs)
        for python, script in (
            (sys.executable, "plain_paddle.py"),
            (options.peers, "plain_torch.py"),
        )
    ]
    accuracies += [peer.json["accuracy"] for peer in peers]
    times = (f"{peer.seconds:.0f} s ({peer.seconds / ours.seconds:.1f}×)" for peer in peers)
    row(
        network,
        epochs,
        f"{ours.seconds:.0f} s",
        *times,
        f"{ours.gigabytes:.1f} GB",
        ", ".join(f"{a:.1%}" for a in accuracies),
    )
