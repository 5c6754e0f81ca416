"""Comparing sets of features by cross-validation, so that the choice flatters nothing."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paddlecls.data.splits import members_of, spread_sample
from paddlecls.data.stores import RowStore
from paddlecls.evaluation.calibration import fit_sharpness, log_softmax
from paddlecls.parallel import spans
from paddlecls.training.preparing import Prepared
from paddlecls.training.ridge import Ridge

PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03)  # for each block of unit length; ties go to the first
_MOST_JUDGED = 4000
_FOLDS = 5
# Each picture weighs its class's size to this power, negated. At 1 the classes would be equal, at a
# large cost to plain accuracy; at 0.5 a class of 3% is still missed half of the time.
_BALANCE = 0.75
_CHUNK = 4096


class Block:
    """One tap's features, standardised on the training pictures and scaled to unit length."""

    def __init__(self, store: RowStore, sample: np.ndarray) -> None:
        self._store = store
        values = store[sample]
        self.mean, spread = values.mean(0), values.std(0)
        self.scale = 1 / (spread + 0.05 * spread.mean() + 1e-6)  # so a dead feature is not blown up

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return unit_rows((self._store[rows] - self.mean) * self.scale)

    def as_it_came(self, rows: np.ndarray) -> np.ndarray:
        """Return the features at unit length, but not standardised."""
        return unit_rows(self._store[rows])


def unit_rows(values: np.ndarray) -> np.ndarray:
    """Scale each row to length one."""
    return np.asarray(values / np.sqrt(np.einsum("nd,nd->n", values, values) + 1e-12)[:, None])


def joined(blocks: Sequence[Block], rows: np.ndarray) -> np.ndarray:
    """Return the head's input."""
    return np.hstack([block[rows] for block in blocks])


class Option(NamedTuple):
    """A candidate's head at one penalty, and how it did on each judged picture."""

    candidate: int
    ridge: Ridge
    penalty: float
    sharpness: float
    losses: np.ndarray
    right: np.ndarray


@dataclass(frozen=True)
class Contest:
    """Every candidate at every penalty, fitted to `rows` of the run's pictures."""

    rows: np.ndarray
    units: np.ndarray
    judged: np.ndarray  # positions in `rows`
    truth: np.ndarray  # the judged pictures' labels
    balance: np.ndarray  # weights under which each class of the judged pictures counts the same
    options: list[Option]

    def loss(self, option: Option) -> float:
        """Return the class-balanced log loss."""
        return float(self.balance @ option.losses)

    def accuracy(self, option: Option) -> float:
        """Return the class-balanced accuracy."""
        return float(self.balance @ option.right)

    def best(self, candidate: int | None = None) -> Option:
        """Return the winner, or one candidate's best penalty."""
        return min((o for o in self.options if candidate in (None, o.candidate)), key=self.loss)

    def out_of_fold_logits(self, classes: int) -> RowStore:
        """Score each row with a head that saw none of its unit, chosen without its fold."""
        fold_of = np.full(self.units.max() + 1, -1)
        judged_units = np.unique(self.units[self.judged])
        fold_of[judged_units] = np.random.default_rng(0).permutation(len(judged_units)) % _FOLDS
        folds = fold_of[self.units]
        logits = RowStore(len(self.rows), (classes,), np.float32)
        winners = self._winners_without(folds[self.judged])
        for positions in members_of(folds):
            option = winners.get(folds[positions[0]]) or self.best()
            positions = positions[np.argsort(self.units[positions], kind="stable")]
            for span in spans(len(positions), _CHUNK):
                scores = option.ridge.held_out(positions[span], [option.penalty])[0]
                logits.put(positions[span], scores * option.sharpness)
        return logits

    def _winners_without(self, folds: np.ndarray) -> dict[int, Option]:
        """Return the candidate that wins when each fold is neither judged nor trained on."""
        finalists = [
            self.best(candidate) for candidate in sorted({o.candidate for o in self.options})
        ]
        losses = defaultdict(list)
        for option in finalists if len(finalists) > 1 and len(set(folds)) > 2 else []:
            for fold, scores in option.ridge.held_out_twice(self.judged, folds, option.penalty):
                kept = folds != fold
                losses[fold].append(
                    self.balance[kept] @ _log_losses(scores * option.sharpness, self.truth[kept])
                )
        return {fold: finalists[np.argmin(found)] for fold, found in losses.items()}


def _log_losses(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return np.asarray(-log_softmax(logits)[np.arange(len(truth)), truth])


def hold_contest(
    data: Prepared, rows: np.ndarray, candidates: Sequence[Sequence[Block]]
) -> Contest:
    """Fit each candidate to `rows`, and judge it on up to a few thousand of them."""
    labels, classes = data.images.labels[rows], len(data.images.classes)
    units = np.unique(data.units[rows], return_inverse=True)[1]
    sizes = np.bincount(labels, minlength=classes)
    weights = sizes[labels] ** -_BALANCE
    weights /= weights.mean()
    scorable = np.flatnonzero(data.scorable[labels])
    judged = scorable[spread_sample(labels[scorable], _MOST_JUDGED)]
    truth = labels[judged]
    share = 1 / np.bincount(truth)[truth]
    # The judged pictures stand for all of their class.
    standing = weights[judged] * sizes[truth] * share

    options = []
    for number, blocks in enumerate(candidates):
        ridge = Ridge(lambda at, b=blocks: joined(b, rows[at]), labels, classes, weights, units)  # type: ignore[misc]
        penalties = [penalty * len(blocks) for penalty in PENALTIES]
        if not len(judged):  # nothing can be held out: take a middling head, and claim little
            options.append(Option(number, ridge, float(len(blocks)), 5.0, np.zeros(0), np.zeros(0)))
            continue
        for penalty, scores in zip(penalties, ridge.held_out(judged, penalties), strict=True):
            sharpness = fit_sharpness(scores, truth, standing)
            losses = _log_losses(scores * sharpness, truth)
            options.append(
                Option(number, ridge, penalty, sharpness, losses, scores.argmax(1) == truth)
            )
    return Contest(rows, units, judged, truth, share / (share.sum() or 1), options)
