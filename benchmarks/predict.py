"""From JPEG files to a CSV beside timm, and each backbone's size and time for one photo."""

import shutil
import statistics
import sys
import time
from pathlib import Path

from PIL import Image
from timing import (
    PADDLECLS,
    PEERS,
    beside,
    header,
    parser,
    pictures_in,
    row,
    scratch,
    timed,
    warm_up,
)

TIMM_NAMES = {"resnet18": "resnet18.a1_in1k", "mobilenet_v3": "mobilenetv3_large_100.ra_in1k"}
OTHER_BACKBONES = ("resnet34", "resnet50", "dinov2_small", "vgg16", "dinov2_base")


def make_inputs(photos: list[Path], folder: Path) -> dict[str, Path]:
    """Return folders of 2,000 ordinary photos, 100 of twelve megapixels, and one."""
    counts = {"2,000 photos": 2000, "100 of 12 MP": 100, "one photo": 1}
    # So that the files are as large as a camera's.
    grain = Image.effect_noise((4000, 3000), 40).convert("RGB")
    for name, count in counts.items():
        (folder / name).mkdir()
        for number, photo in enumerate(photos[:count]):
            target = folder / name / f"{number}.jpg"
            if count != 100:
                shutil.copy(photo, target)
            elif number < 10:
                Image.blend(Image.open(photo).convert("RGB").resize(grain.size), grain, 0.1).save(
                    target, quality=92
                )
            else:
                shutil.copy(target.with_stem(str(number % 10)), target)
    return {name: folder / name for name in counts}


def train(backbone: str, photos: list[Path], folder: Path) -> Path:
    """Fit a head to a few of the photos, under arbitrary labels."""
    listing = folder / "labels.txt"
    listing.write_text(
        "".join(f"{path.absolute()}\t{n % 4}\n" for n, path in enumerate(photos[:20])),
        encoding="utf-8",
    )
    timed(*PADDLECLS, "train", listing, "-o", f"model.name={backbone}", "--out", folder / backbone)
    return folder / backbone


def one_photo_milliseconds(run: Path, photo: Path) -> float:
    import paddlecls

    model, times = paddlecls.load(run), []
    model.engine.expect(1000)
    for _ in range(9):
        start = time.perf_counter()
        model.predict(photo)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


arguments = parser(__doc__)
arguments.add_argument(
    "photos", type=Path, help="a folder with 2,000 ordinary JPEG photos under it"
)
options = arguments.parse_args()
photos = pictures_in(options.photos)
with scratch() as folder:
    inputs = make_inputs(photos, folder)
    runs = {
        backbone: train(backbone, photos, folder) for backbone in (*TIMM_NAMES, *OTHER_BACKBONES)
    }
    header("network", "input", "ours", "timm", "our memory")
    for backbone, timm_name in TIMM_NAMES.items():
        peer_command = (options.peers, PEERS / "timm_predict.py", timm_name)
        warm_up(
            [
                (*peer_command, inputs["one photo"], folder / "timm.csv"),
                (sys.executable, "-c", "import paddle"),
            ]
        )
        for name, files in inputs.items():
            ours = timed(
                *PADDLECLS, "infer", "-m", runs[backbone], files, "--csv", folder / "ours.csv"
            )
            peer = timed(*peer_command, files, folder / "timm.csv")
            row(
                backbone,
                name,
                f"{ours.seconds:.1f} s",
                beside(peer.seconds, ours.seconds),
                f"{ours.gigabytes:.1f} GB",
            )
    header("backbone at 224 px", "model file", "one photo, once loaded")
    for backbone, run in runs.items():
        size = (run / "model.safetensors").stat().st_size
        row(backbone, f"{size / 1e6:.0f} MB", f"{one_photo_milliseconds(run, photos[0]):.0f} ms")
