"""The default trainer's time and memory on drawn pictures of 1,000 classes."""

from pathlib import Path

import numpy as np
from PIL import Image
from timing import PADDLECLS, header, metrics, parser, row, scratch, timed

CLASSES = 1000


def draw(folder: Path, count: int) -> None:
    """Each class is a coarse random pattern, and each picture a noisy version of it."""
    chance = np.random.default_rng(0)
    for label in range(CLASSES):
        (folder / str(label)).mkdir(parents=True)
        pattern = chance.normal(128, 50, (4, 4, 3))
        for number in range(count // CLASSES):
            pixels = (pattern + chance.normal(0, 20, pattern.shape)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).resize((64, 64)).save(folder / str(label) / f"{number}.jpg")


arguments = parser(__doc__, with_peers=False)
arguments.add_argument("counts", type=int, nargs="+", help="numbers of pictures")
arguments.add_argument(
    "--size",
    type=int,
    default=224,
    help="data.size; a small one shortens only the backbones' share",
)
options = arguments.parse_args()

header("pictures", "time", "peak memory", "report.html", "out-of-fold accuracy")
for count in options.counts:
    with scratch() as folder:
        draw(folder / "drawn", count)
        run = timed(
            *PADDLECLS,
            "train",
            folder / "drawn",
            "-o",
            f"data.size={options.size}",
            "--out",
            folder / "run",
        )
        report = (folder / "run" / "report.html").stat().st_size
        row(
            f"{count:,}",
            f"{run.seconds:.0f} s",
            f"{run.gigabytes:.1f} GB",
            f"{report / 1e6:.1f} MB",
            f"{metrics(folder / 'run')['accuracy']:.1%}",
        )
