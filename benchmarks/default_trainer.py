"""From a folder to a classifier: ours, an expert's script and fastai. Whole processes."""

import csv
import sys
from pathlib import Path
from statistics import geometric_mean

from timing import PADDLECLS, PEERS, header, metrics, parser, row, scratch, timed, warm_up

arguments = parser(__doc__)
arguments.add_argument("sets", type=Path, nargs="+", help="folders, each with train/ and test/")
arguments.add_argument("--no-fastai", action="store_true", help="leave out the slowest peer")
options = arguments.parse_args()

LOAD_PEERS = (
    "import timm, sklearn.linear_model; timm.create_model('vit_small_patch14_dinov2.lvd142m', True)"
)
LOAD_OURS = (
    "import paddlecls.models as m, paddlecls.report.page; "
    "[*map(m.pretrained_backbone, ['dinov2_small', 'mobilenet_v3'])]"
)
speeds: dict[str, list[float]] = {
    "training, expert": [],
    "prediction, expert": [],
    "training, fastai": [],
}
errors = {"ours": 0, "expert": 0}
claimed = pictures = 0.0

header("set", "pictures", "ours: accuracy, train, predict", "expert", "fastai", "training reported")
for data in options.sets:
    train, test = data / "train", data / "test"
    warm_up([(options.peers, "-c", LOAD_PEERS), (sys.executable, "-c", LOAD_OURS)])
    with scratch() as folder:
        trained = timed(*PADDLECLS, "train", train, "--out", folder / "run")
        predicted = timed(
            *PADDLECLS, "infer", "-m", folder / "run", test, "--csv", folder / "out.csv"
        )
        with (folder / "out.csv").open(encoding="utf-8-sig") as table:
            right = [
                Path(line["file_name"]).parent.name == line["label"]
                for line in csv.DictReader(table)
            ]
        reported = metrics(folder / "run")
        expert = [
            timed(options.peers, PEERS / "expert.py", *each, folder / "head.npz")
            for each in (("train", train), ("predict", test))
        ]
    count = len(right)
    errors["ours"] += count - sum(right)
    errors["expert"] += expert[1].json["errors"]
    claimed, pictures = claimed + reported["accuracy"] * count, pictures + count
    speeds["training, expert"].append(expert[0].seconds / trained.seconds)
    speeds["prediction, expert"].append(expert[1].seconds / predicted.seconds)
    fastai = "not run"
    if not options.no_fastai:
        tuned = timed(options.peers, PEERS / "fastai_quick_start.py", train, test)
        seconds = tuned.seconds - tuned.json["scoring_seconds"]
        speeds["training, fastai"].append(seconds / trained.seconds)
        fastai = f"{1 - tuned.json['errors'] / count:.1%}, {seconds:.0f} s"
    row(
        data.name,
        f"{reported['count']} + {count}",
        f"{sum(right) / count:.1%}, {trained.seconds:.1f} s, {predicted.seconds:.1f} s",
        f"{1 - expert[1].json['errors'] / count:.1%}, {expert[0].seconds:.1f} s, "
        f"{expert[1].seconds:.1f} s",
        fastai,
        f"{reported['accuracy']:.1%}",
    )
print(
    "\nTimes faster (geometric means):",
    {name: round(geometric_mean(r), 2) for name, r in speeds.items() if r},
)
print(
    f"Errors: {errors}. Pooled, training reported {claimed / pictures:.1%} and the "
    f"tests gave {1 - errors['ours'] / pictures:.1%}."
)
