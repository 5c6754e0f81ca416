"""The default trainer's calibration, unfamiliar mark and search for wrong labels."""

import csv
import random
from pathlib import Path

from timing import header, parser, pictures_in, row, scratch

import paddlecls

arguments = parser(__doc__, with_peers=False)
arguments.add_argument(
    "sets", type=Path, nargs="+", help="unrelated sets, each with train/ and test/"
)
arguments.add_argument(
    "--swaps", type=int, default=3, help="how many times to swap 5%% of the labels"
)
options = arguments.parse_args()

header(
    "set",
    "calibration error",
    "own marked unfamiliar",
    "others marked unfamiliar",
    "swaps among the top suspects",
)
for data in options.sets:
    with scratch() as folder:
        model = paddlecls.train(data / "train", out=folder / "run")
        own = model.evaluate(data / "test")
        others = []
        for other in (each for each in options.sets if each != data):
            marks = [prediction.unfamiliar for prediction in model.predict(other / "test")]
            others.append(f"{other.name} {sum(marks) / len(marks):.1%}")

        paths, found = pictures_in(data / "train"), []
        for seed in range(options.swaps):
            chance, labels = random.Random(seed), {path: path.parent.name for path in paths}
            swapped = chance.sample(paths, len(paths) // 20)
            for path in swapped:
                labels[path] = chance.choice(
                    [name for name in model.classes if name != labels[path]]
                )
            paddlecls.train(paths, list(labels.values()), out=folder / str(seed))
            with (folder / str(seed) / "suspects.csv").open(encoding="utf-8-sig") as table:
                suspects = [Path(line["file_name"]) for line in csv.DictReader(table)]
            found.append(f"{len(set(suspects[: len(swapped)]) & set(swapped))}/{len(swapped)}")
    row(
        data.name,
        f"{own.calibration.error:.3f}",
        f"{own.predictions.unfamiliar.mean():.1%}",
        ", ".join(others),
        ", ".join(found),
    )
