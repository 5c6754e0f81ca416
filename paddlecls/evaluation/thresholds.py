"""Thresholds for the classes that must not be missed."""

import math
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np

RISK = 0.05  # that any of a model's promises is false


class Evidence(NamedTuple):
    """Held-out pictures of one class."""

    probabilities: np.ndarray  # of each class with a wanted recall, in the order of `recalls`
    groups: np.ndarray


def decide(
    probabilities: np.ndarray, thresholds: Mapping[int, float], strict: Container[int] = ()
) -> np.ndarray:
    """Answer with the likeliest class that reaches its threshold, or else the likeliest of all.

    A `strict` class is never the answer below its threshold, while any other could be.
    """
    raised = probabilities.astype(np.float64)
    for label, threshold in thresholds.items():
        raised[:, label] += np.where(raised[:, label] >= threshold, 2, -2 * (label in strict))
    return np.asarray(raised.argmax(1))


def pictures_needed(recall: float, risk: float = RISK) -> int:
    """Return how many held-out pictures, all caught, it takes to promise `recall`."""
    return math.ceil(math.log(risk) / math.log(recall))


def recall_threshold(
    scores: np.ndarray, groups: np.ndarray, recall: float, risk: float = RISK
) -> float | None:
    """Return the highest threshold that catches `recall` of a class, but for `risk`, if any.

    `scores` are held-out probabilities of the class for its own pictures; a negative one is a
    picture that no threshold would catch. A group is one piece of evidence, by its lowest score.
    """
    from scipy.special import bdtr

    order = np.argsort(scores)
    lowest = np.sort(scores[order][np.unique(groups[order], return_index=True)[1]])
    may_miss = np.flatnonzero(bdtr(np.arange(len(lowest)), len(lowest), 1 - recall) <= risk)
    if not len(may_miss) or lowest[may_miss[-1]] < 0:
        return None
    # A hair lower, so that rounding in another backend can't lose the picture that set it.
    return float(lowest[may_miss[-1]]) * 0.999


def too_few(name: str, recall: float, pictures: int, risk: float = RISK) -> str:
    """Say why a recall is not promised."""
    return (
        f"Too few pictures to promise {recall:.1%} recall of '{name}': that takes "
        f"{pictures_needed(recall, risk):,} independent held-out pictures of it, "
        f"and there are {pictures:,}."
    )


def competing_thresholds(
    recalls: Mapping[str, float], evidence: Mapping[str, Evidence]
) -> tuple[dict[str, float], list[str]]:
    """Return thresholds that keep their promises together under `decide`, and why others can't.

    A picture counts as missed wherever another promised class is likelier, as that one may win.
    """
    sizes = {name: len(np.unique(evidence[name].groups)) for name in recalls}
    promised = [name for name in recalls if sizes[name] >= pictures_needed(recalls[name])]
    risk = RISK / max(1, len(promised))
    risks = {name: risk if name in promised else RISK for name in recalls}
    promised = [name for name in promised if sizes[name] >= pictures_needed(recalls[name], risk)]
    notes = [
        f"{too_few(name, recalls[name], sizes[name], risks[name])} So it has no threshold."
        for name in recalls
        if name not in promised
    ]
    column = {name: at for at, name in enumerate(recalls)}
    while True:
        thresholds, lost = {}, {}
        for name in promised:
            probabilities, groups = evidence[name]
            own = probabilities[:, column[name]]
            wins = own >= probabilities[:, [column[each] for each in promised]].max(1)
            threshold = recall_threshold(np.where(wins, own, -1), groups, recalls[name], risk)
            if threshold is None:
                lost[name] = 1 - wins.mean()
            else:
                thresholds[name] = threshold
        if not lost:
            return thresholds, notes
        worst = max(lost, key=lambda name: lost[name] / (1 - recalls[name]))
        promised.remove(worst)
        notes.append(
            f"{recalls[worst]:.1%} recall of '{worst}' can't be promised, so it has no threshold: "
            f"{lost[worst]:.1%} of it looks more like another class in decision.recall. "
            "Ask for it alone, or for less."
        )


def best_f1_threshold(scores: np.ndarray, labels: np.ndarray) -> float:
    """Return half the best F1, where calibrated probabilities reach it (Lipton et al., 2014).

    That is steadier than the very score at which a few pictures happened to do best.
    """
    if not labels.any():
        return 0.5
    hits = np.cumsum(labels[np.argsort(-scores, kind="stable")])
    return float((hits / (np.arange(1, len(hits) + 1) + hits[-1])).max())


def sure_threshold(confidence: np.ndarray, right: np.ndarray, share: float) -> float | None:
    """Return the least confidence from which held-out answers are right `share` of the time."""
    order = np.argsort(-confidence, kind="stable")
    answers, errors = np.arange(1, len(order) + 1), np.cumsum(~right[order])
    # One more mistake than was seen, as the next picture may be one. Too few pictures to show
    # that must all be right, and be at least half of them or a few dozen.
    holds = (errors + 1 <= (1 - share) * (answers + 1) + 1e-9) | (
        (errors == 0) & (answers >= min(len(order) / 2, 30)) & (len(order) * (1 - share) < 2)
    )
    return float(confidence[order][holds].min()) * 0.999 if holds.any() else None
