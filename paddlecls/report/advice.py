"""The verdict in plain words, and what to do next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from paddlecls.console import count
from paddlecls.errors import some
from paddlecls.evaluation.metrics import Evaluation
from paddlecls.evaluation.multilabel import MultiLabelEvaluation
from paddlecls.evaluation.predictions import Origin
from paddlecls.registry import PRETRAINED
from paddlecls.report.findings import Findings

_WIDE_INTERVAL = 0.12
_WEAK_RECALL = 0.85
_FEW_PICTURES = 20


class Verdict(NamedTuple):
    """A headline, a sentence, and a mood for the colour."""

    headline: str
    detail: str
    mood: str


def labels_verdict(evaluation: MultiLabelEvaluation) -> Verdict:
    """Say how good a model of several labels is."""
    if evaluation.predictions.origin is Origin.TRAINING:
        return verdict(evaluation)
    low, high = evaluation.intervals["mean_average_precision"]
    detail = (
        f"Of {count(evaluation.count, 'picture')} that it had not learnt from, "
        f"{evaluation.right:.0%} got exactly the right labels. On more like these, expect a mean "
        f"average precision between {low:.0%} and {high:.0%}."
    )
    if (other := evaluation.other_scenes) is not None:
        detail += f" On other scenes, every label is right for only {other:.0%}."
    is_good = low >= 0.8 and not evaluation.unscored and other is None
    return Verdict(evaluation.headline, detail, "good" if is_good else "fair")


def verdict(evaluation: Evaluation) -> Verdict:
    """Say how good the model is, going by the cautious end of the interval."""
    right = evaluation.right
    headline = evaluation.headline
    if evaluation.predictions.origin is Origin.TRAINING:
        return Verdict(headline, "So the figures below say nothing of new pictures.", "bad")
    detail = (
        f"It got {right.hits:,} of {count(right.total, 'picture')} right without having "
        "learnt from them. "
        f"On more like these, expect between {right.low:.0%} and {right.high:.0%}. "
    )
    if (other := evaluation.other_scenes) is not None:
        detail += (
            "But many of them show the same scene as a training picture. On other scenes, "
            f"expect between {other.low:.0%} and {other.high:.0%}. "
        )
    detail += f"Always answering the commonest class would get {evaluation.baseline:.0%}."
    if evaluation.unscored:
        unknown = f"Nothing is known of how well it finds {some(evaluation.unscored)}."
        return Verdict(headline, f"{unknown} Of the other classes: {detail}", "fair")
    if evaluation.balanced_interval[0] <= 1 / len(evaluation.by_class):
        return Verdict("Not yet shown to beat guessing", detail, "bad")
    if other is not None:
        return Verdict(headline, detail, "fair")
    if right.high - right.low > 2 * _WIDE_INTERVAL:
        return Verdict(f"{headline}, on too few pictures to be sure", detail, "fair")
    weakest_first = sorted(evaluation.by_class, key=lambda each: each.recall)
    if missed := [each.name for each in weakest_first if each.recall.high < 0.6]:
        return Verdict(f"{headline}, but it often misses {some(missed, 2)}", detail, "fair")
    return Verdict(headline, detail, "good" if right.low >= 0.8 else "fair")


def next_steps(findings: Findings, mix_ups: Sequence[tuple[int, int, int]] = ()) -> list[str]:
    """List what would help, the surest first."""
    evaluation, audit, classes = findings.evaluation, findings.audit, findings.model.card.classes
    steps = []
    if audit.label_conflicts or audit.leaks or audit.unreadable:
        steps.append("Fix the files listed under “The data”: they blur every figure here.")
    doubted = np.count_nonzero(findings.checked.answer_scores[findings.checked.mistakes()] > 0.9)
    if doubted:
        steps.append(
            f"Check the labels of {count(int(doubted), 'picture')} where the model firmly "
            "disagrees. suspects.csv lists them first."
        )
    recalls = {c.name: c.recall.value for c in evaluation.by_class if c.recall.value is not None}
    weak = sorted(
        (name for name in recalls if recalls[name] < min(_WEAK_RECALL, evaluation.accuracy)),
        key=recalls.__getitem__,
    )
    if weak:
        steps.append(
            "Add more, and more varied, "
            f"photos of {some((f'{name} ({recalls[name]:.0%} found)' for name in weak), 4)}."
        )
    if findings.trained_counts is not None:
        few = [
            name
            for name, n in zip(classes, findings.trained_counts, strict=True)
            if n < _FEW_PICTURES and name not in weak
        ]
        if few:
            steps.append(
                f"Fewer than {_FEW_PICTURES} training photos stand for {some(few, 4)}. "
                "More would make them safer."
            )
    if mix_ups and mix_ups[0][2] >= 3:
        label, guess, times = mix_ups[0]
        steps.append(
            f"The commonest mistake is {classes[label]} taken for {classes[guess]} "
            f"({times:,} times). Check that you can tell them apart yourself."
        )
    if evaluation.right.high - evaluation.right.low > _WIDE_INTERVAL:
        steps.append("Score it on more pictures. Four times as many would halve the interval.")
    if (config := findings.config) and evaluation.accuracy < 0.97:
        if config.method == "gradient" and config.model.name not in PRETRAINED:
            steps.append(
                "Try paddlecls train with no recipe: pretrained features usually do far better."
            )
        elif (
            config.method == "probe"
            and config.model.name == "auto"
            and config.train.effort != "max"
        ):
            steps.append("If you can wait a few times longer, try -o train.effort=max.")
    return steps or ["Try it on photos from another day, place or camera before you rely on it."]
