"""Labelling in simulation: the photos left wrong after some labels, and the audit's interval.

Each set is a folder of class folders, whose names stand in for the person.
"""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from timing import header, parser, row

from paddlecls.data.decoding import Picture
from paddlecls.data.scan import scan
from paddlecls.data.transforms import Preprocess
from paddlecls.labelling.labeller import Labeller
from paddlecls.runtime import start_paddle

BUDGETS = (40, 80, 120)
AT_RANDOM = 240


def truth(path: str) -> str:
    return Path(path).parent.name


def expert_features(paths: list[str]) -> np.ndarray:
    """DINOv2-S's class token at 224 px."""
    start_paddle()

    from paddlecls.features.views import ViewFeatures
    from paddlecls.models.probe import View

    features = ViewFeatures(scan(list(map(Picture, paths)), [Preprocess((224, 224))]))
    rows = np.arange(len(paths))
    return features.transform([View("dinov2_small", (224, 224), ("last",))], rows)[0][rows]


def expert_wrong(paths: list[str]) -> float:
    """Return the share of all photos that logistic regression on random labels leaves wrong."""
    features, labels, shares = expert_features(paths), np.array(list(map(truth, paths))), []
    for seed in range(10):
        known, rest = np.split(np.random.default_rng(seed).permutation(len(paths)), [AT_RANDOM])
        head = LogisticRegression(max_iter=1000).fit(features[known], labels[known])
        shares.append((head.predict(features[rest]) != labels[rest]).sum() / len(paths))
    return float(np.mean(shares))


def wrong(labeller: Labeller) -> list[str]:
    return [each.file_name for each in labeller.guesses() if each.label != truth(each.file_name)]


def label_up_to(labeller: Labeller, budget: int) -> None:
    while len(labeller.labels) < budget and (asked := labeller.ask(5)):
        labeller.tell({path: truth(path) for path in asked})


def simulate(data: Path, folder: Path, audits: int) -> tuple[list[float], int]:
    """Return the shares wrong at each budget, and how many intervals held the truth."""
    names = sorted(each.name for each in data.iterdir() if not each.name.isdecimal())
    shares, covered = [], 0
    with Labeller(data, names, folder / "labels.csv") as labeller:
        for budget in BUDGETS:
            label_up_to(labeller, budget)
            shares.append(len(wrong(labeller)) / len(labeller.photos))
            if budget == BUDGETS[0]:
                first = labeller.labels
    for seed in range(audits):
        with Labeller(data, names, folder / f"{seed}.csv", seed=seed) as labeller:
            labeller.tell(first)
            labeller.tell({path: truth(path) for path in labeller.audit()}, audit=True)
            right = 1 - len(wrong(labeller)) / (len(labeller.photos) - len(labeller.labels))
            stated = labeller.estimate().right
            covered += stated.low <= right <= stated.high
    return shares, covered


def main() -> None:
    arguments = parser(__doc__, with_peers=False)
    arguments.add_argument("sets", type=Path, nargs="+", help=f"each of over {AT_RANDOM} photos")
    arguments.add_argument("--audits", type=int, default=20, help="how many for each set")
    options = arguments.parse_args()

    header("set", "photos", f"{AT_RANDOM} at random", *map(str, BUDGETS), "intervals that hold")
    ratios = []
    for data in options.sets:
        paths = sorted(map(str, data.glob("*/*")))
        expert = expert_wrong(paths)
        with tempfile.TemporaryDirectory() as folder:
            shares, covered = simulate(data, Path(folder), options.audits)
        ratios.append(np.maximum(shares, 0.5 / len(paths)) / expert)
        figures = (f"{share:.1%}" for share in (expert, *shares))
        row(data, len(paths), *figures, f"{covered} of {options.audits}")
    means = np.exp(np.log(ratios).mean(0))
    row("geometric mean, of the expert's", "", "1", *(f"{each:.2f}" for each in means), "")


if __name__ == "__main__":
    main()
