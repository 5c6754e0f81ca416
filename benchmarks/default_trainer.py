"""From a folder to a classifier: ours, and two experts' scripts. Whole processes."""

import csv
import sys
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from timing import PADDLECLS, PEERS, header, parser, row, scratch, timed, warm_up

arguments = parser(__doc__)
arguments.add_argument("sets", type=Path, nargs="+", help="folders, each with train/ and test/")
arguments.add_argument(
    "--ours", nargs="+", default=["train.effort=normal"], help="an override for each run of ours"
)
arguments.add_argument("--fastai", action="store_true", help="add the slowest peer")
options = arguments.parse_args()


class Result(NamedTuple):
    """One program on one set."""

    errors: int
    training: float
    predicting: float


def ours(data: Path, override: str) -> Result:
    with scratch() as folder:
        run, table = folder / "run", folder / "out.csv"
        trained = timed(*PADDLECLS, "train", data / "train", "-o", override, "--out", run)
        predicted = timed(*PADDLECLS, "infer", "-m", run, data / "test", "--csv", table)
        lines = csv.DictReader(table.read_text("utf-8-sig").splitlines())
        errors = sum(Path(line["file_name"]).parent.name != line["label"] for line in lines)
    return Result(errors, trained.seconds, predicted.seconds)


def expert(data: Path, *kind: str) -> Result:
    with scratch() as folder:
        trained, predicted = (
            timed(options.peers, PEERS / "expert.py", step, data / part, folder / "head.npz", *kind)
            for step, part in (("train", "train"), ("predict", "test"))
        )
    return Result(predicted.json["errors"], trained.seconds, predicted.seconds)


def fastai(data: Path) -> Result:
    tuned = timed(options.peers, PEERS / "fastai_quick_start.py", data / "train", data / "test")
    scoring = tuned.json["scoring_seconds"]
    return Result(tuned.json["errors"], tuned.seconds - scoring, scoring)


warm_up(
    [
        (options.peers, "-c", "import timm, transformers, sklearn.linear_model"),
        (sys.executable, "-c", "import paddlecls.models, paddlecls.pipeline"),
    ]
)
results: dict[str, list[Result]] = defaultdict(list)
header("set", "program", "accuracy", "training", "predicting")
for data in options.sets:
    found = {override: ours(data, override) for override in options.ours}
    found |= {"quick expert": expert(data), "careful expert": expert(data, "careful")}
    found |= {"fastai": fastai(data)} if options.fastai else {}
    count = len(list(data.glob("test/*/*")))
    for name, result in found.items():
        results[name].append(result)
        seconds = (f"{each:.1f} s" for each in result[1:])
        row(data.name, name, f"{1 - result.errors / count:.1%}", *seconds)

header("ours", "peer", "errors + 2, of the peer's", "times as fast: training", "predicting")
for name in options.ours:
    for peer in (peer for peer in results if peer not in options.ours):
        ratios = [
            ((a.errors + 2) / (b.errors + 2), b.training / a.training, b.predicting / a.predicting)
            for a, b in zip(results[name], results[peer], strict=True)
        ]
        row(name, peer, *(f"{geometric_mean(each):.2f}" for each in zip(*ratios, strict=True)))
