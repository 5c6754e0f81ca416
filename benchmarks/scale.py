"""Time and memory on many drawn pictures, in a process whose memory may be capped."""

import resource
from pathlib import Path

import numpy as np
from PIL import Image
from timing import PADDLECLS, header, metrics, parser, row, scratch, timed

TRAINERS = {
    "default": [],
    # The small input shortens only the backbones' share: features, head and report are full size.
    "default_56": ["data.size=56"],
    "mobilenet_32": ["model.name=mobilenet_v3", "data.size=32"],
    "mlp_96": ["model.name=mlp", "data.size=96", "train.epochs=1", "model.hidden=32"],
}


def draw(folder: Path, count: int, classes: int) -> None:
    """Each class is a coarse random pattern, and each picture a noisy version of it."""
    chance = np.random.default_rng(0)
    for label in range(classes):
        (folder / str(label)).mkdir(parents=True)
        pattern = chance.normal(128, 50, (4, 4, 3))
        for number in range(count // classes):
            pixels = (pattern + chance.normal(0, 20, pattern.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).resize((64, 64)).save(folder / str(label) / f"{number}.jpg")


arguments = parser(__doc__, with_peers=False)
arguments.add_argument("counts", type=int, nargs="+", help="numbers of pictures")
arguments.add_argument("--trainers", nargs="+", choices=TRAINERS, default=["default"])
arguments.add_argument("--classes", type=int, default=1000)
arguments.add_argument("--cap", type=float, help="GB of writable memory, beyond which a run fails")
options = arguments.parse_args()
if options.cap:
    resource.setrlimit(resource.RLIMIT_DATA, (int(options.cap * 1e9),) * 2)

header("pictures", "trainer", "time", "peak memory", "report.html", "held-out accuracy")
for count in options.counts:
    with scratch() as folder:
        draw(folder / "drawn", count, options.classes)
        for name in options.trainers:
            keys = [f"--override={key}" for key in TRAINERS[name]]
            run = timed(*PADDLECLS, "train", folder / "drawn", *keys, "--out", folder / name)
            row(
                f"{count:,}",
                name,
                f"{run.seconds:.0f} s",
                f"{run.gigabytes:.2f} GB",
                f"{(folder / name / 'report.html').stat().st_size / 1e6:.1f} MB",
                f"{metrics(folder / name)['accuracy']:.1%}",
            )
