"""`paddlecls check`: the planted copies that it finds, and its speed beside cleanvision."""

import json
import os
import random
from pathlib import Path

from PIL import Image, ImageDraw
from timing import PADDLECLS, PEERS, header, parser, pictures_in, row, scratch, timed

arguments = parser(__doc__)
arguments.add_argument(
    "--sets", type=Path, nargs="*", default=[], help="folders in which to plant copies"
)
arguments.add_argument(
    "--speed", type=Path, nargs="*", default=[], help="sets on which to time both"
)
arguments.add_argument("--limit", type=float, default=3600, help="seconds to wait for cleanvision")
options = arguments.parse_args()
chance = random.Random(7)


def copies_in(folder: Path) -> list[set[str]]:
    found = json.loads(timed(*PADDLECLS, "check", folder, "--json").output)
    return [
        {Path(file).stem for file in files}
        for files in found["duplicates"] + found["near_duplicates"]
    ]


def plant_copies(paths: list[Path], folder: Path) -> list[int]:
    planted = chance.sample(range(len(paths)), len(paths) // 3)
    for number, path in enumerate(paths):
        os.symlink(path.absolute(), folder / "a" / f"{number}{path.suffix}")
    for number in planted:
        image, scale = Image.open(paths[number]).convert("RGB"), chance.uniform(0.5, 1)
        image = image.resize([round(side * scale) for side in image.size])
        image.save(folder / "b" / f"{number}-copy.jpg", quality=chance.randint(50, 95))
    return planted


def fix_camera(background: Path, folder: Path) -> int:
    """Write frames that differ only by where one spot, 3% of the width, lies."""
    scene = Image.open(background).convert("RGB")
    places = [(x, y) for x in range(1, 15) for y in range(1, 15)]
    for x, y in places:
        frame, centre = scene.copy(), (x * scene.width // 15, y * scene.height // 15)
        level = scene.convert("L").getpixel(centre)
        ImageDraw.Draw(frame).circle(
            centre, 0.015 * scene.width, (level + (50 if level < 128 else -50),) * 3
        )
        frame.save(folder / "ab"[x % 2] / f"{x}-{y}.jpg", quality=85)
    return len(places)


if options.sets:
    header("set", "planted copies found", "other pictures flagged", "fixed-camera frames flagged")
for data in options.sets:
    paths = pictures_in(data)
    with scratch() as folder:
        for name in ("planted/a", "planted/b", "fixed/a", "fixed/b"):
            (folder / name).mkdir(parents=True)
        planted, frames = (
            plant_copies(paths, folder / "planted"),
            fix_camera(chance.choice(paths), folder / "fixed"),
        )
        sets = copies_in(folder / "planted")
        found = sum(any({str(n), f"{n}-copy"} <= names for names in sets) for n in planted)
        originals = [{name.removesuffix("-copy") for name in names} for names in sets]
        flagged = sum(len(names) for names in originals if len(names) > 1)
        row(
            data.name,
            f"{found}/{len(planted)}",
            f"{flagged}/{len(paths)}",
            f"{sum(map(len, copies_in(folder / 'fixed')))}/{frames}",
        )

if options.speed:
    header("files", "ours", "cleanvision")
for source in options.speed:
    files = len(pictures_in(source))
    timed(*PADDLECLS, "check", source)  # so that both find the files in memory
    ours = timed(*PADDLECLS, "check", source)
    peer = timed(options.peers, PEERS / "cleanvision_check.py", source, limit=options.limit)
    bound = "stopped after " if peer.seconds >= options.limit else ""
    row(
        f"{files:,}",
        f"{ours.seconds:.1f} s, {ours.gigabytes:.2f} GB",
        f"{bound}{peer.seconds:.0f} s ({peer.seconds / ours.seconds:.1f}×)",
    )
