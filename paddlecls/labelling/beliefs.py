"""What the model makes of the photos, given the answers at one moment."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paddlecls.data.splits import members_of
from paddlecls.evaluation.proportions import Proportion
from paddlecls.labelling.journal import Answer
from paddlecls.labelling.learner import Fit, Prior
from paddlecls.labelling.space import Space
from paddlecls.parallel import spans

_FAR = 0.35  # the cosine to the nearest labelled photo, below which a photo is unlike them all
_NEW_SHARE, _NEW_LEAST = 0.4, 3  # of a cluster's photos that are unfamiliar, to offer it
_MOST_COMPARED = 2000
_DOUBTED = 0.2  # the held-out probability of a label


class Group(NamedTuple):
    """Like photos, the most typical first, and the guess that they share."""

    rows: list[int]
    labels: tuple[str, ...] | None


class Beliefs:
    """Arrays here have a row for each photo of the space. Methods speak of the photos' own rows."""

    def __init__(
        self,
        space: Space,
        answers: Mapping[int, Answer],
        classes: list[str],
        priors: Sequence[Prior],
        several: bool,
    ) -> None:
        self.space, self.classes, self._several = space, classes, several
        self.position = {row: at for at, row in enumerate(space.rows.tolist())}
        given = {self.position[row]: each for row, each in answers.items() if row in self.position}
        labels = {at: each.labels for at, each in sorted(given.items()) if each.labels is not None}
        self._labelled = np.array(list(labels), int)
        self._targets = np.zeros((len(labels), len(classes)), np.float32)
        column = {name: at for at, name in enumerate(classes)}
        for target, names in zip(self._targets, labels.values(), strict=True):
            for name in names:
                target[column[name]] = 1
        bursts = space.bursts[self._labelled]
        self.fit = Fit(space.points, self._labelled, self._targets, bursts, priors, several)

        # The other shots of a burst take the labels that its answered shots have.
        self.probabilities = self.fit.probabilities.copy()
        self.is_in_labelled_burst = np.isin(space.bursts, bursts)
        sums = np.zeros((space.bursts.max() + 1, len(classes)), np.float32)
        np.add.at(sums, bursts, self._targets)
        own = space.bursts[self.is_in_labelled_burst]
        self.probabilities[self.is_in_labelled_burst] = sums[own] / np.bincount(bursts)[own, None]
        self.probabilities[self._labelled] = self._targets
        self.is_open = ~self.is_in_labelled_burst
        self.is_open[list(given)] = False
        self._is_answered = np.isin(np.arange(len(space)), list(given))

    @cached_property
    def _guesses(self) -> tuple[list[tuple[str, ...]], list[float]]:
        decided = self.fit.decide(self.probabilities)
        labels: list[tuple[str, ...]] = [()] * len(decided)
        for at, column in np.argwhere(decided).tolist():
            labels[at] += (self.classes[column],)
        return labels, self.fit.confidence(self.probabilities).tolist()

    def guess(self, row: int) -> tuple[tuple[str, ...], float, bool] | None:
        """Return a photo's likeliest labels, their probability, and whether its burst gave them."""
        if (at := self.position.get(row)) is None:
            return None
        if not (self.fit.knows or self.is_in_labelled_burst[at]) or not self.classes:
            return None
        labels, confidences = self._guesses
        return labels[at], confidences[at], bool(self.is_in_labelled_burst[at])

    def guessed_counts(self) -> dict[str, int]:
        """Count by class the guesses for photos with no answer."""
        has_guess = ~self._is_answered & (self.fit.knows | self.is_in_labelled_burst)
        if not (self.classes and has_guess.any()):
            return {}
        counts = self.fit.decide(self.probabilities[has_guess]).sum(0).tolist()
        return dict(zip(self.classes, counts, strict=True))

    def ask(self, order: np.ndarray, count: int) -> list[int]:
        """Return the open photos most worth labelling, among those in a random `order`."""
        candidates = self._open_among(order)
        chosen = self.fit.most_informative(candidates, count, self.space.bursts)
        return self._rows(np.array(chosen, int))

    def at_random(self, order: np.ndarray, count: int) -> list[int]:
        """Return the first open photos of a random `order`, no two of one burst."""
        return self._rows(self._one_a_burst(self._open_among(order))[:count])

    def burst(self, row: int) -> list[int]:
        """Return the other shots of a photo's burst that have no answer."""
        if (at := self.position.get(row)) is None:
            return []
        found = np.flatnonzero((self.space.bursts == self.space.bursts[at]) & ~self._is_answered)
        return sorted(self._rows(found[found != at]))

    def audited(self, rows: Sequence[int]) -> Proportion | None:
        """Score the model on labelled photos, each without its own label."""
        positions = [self.position[row] for row in rows if row in self.position]
        if not (positions and self.fit.can_hold_out):
            return None
        at = np.searchsorted(self._labelled, positions)
        hits = (self.fit.decide(self.fit.held_out(at)) == self._targets[at]).all(1)
        return Proportion.of(hits, self.space.bursts[positions])

    def suspects(self) -> list[tuple[int, tuple[str, ...]]]:
        """Return labelled photos that the other labels speak against, each with a better guess."""
        if not self.fit.can_hold_out:
            return []
        probabilities = self.fit.held_out(np.arange(len(self._labelled)))
        belief = np.where(self._targets, probabilities, 1 - probabilities if self._several else 1)
        belief, decided = belief.min(1), self.fit.decide(probabilities)
        has_fellows = (self._targets * (self._targets.sum(0) < 4)).sum(1) == 0
        differs = (decided != self._targets).any(1)
        doubted = np.flatnonzero((belief < _DOUBTED) & differs & has_fellows)
        return [
            (
                int(self.space.rows[self._labelled[at]]),
                tuple(self.classes[each] for each in np.flatnonzero(decided[at])),
            )
            for at in doubted[np.argsort(belief[doubted])]
        ]

    def groups(self) -> list[Group]:
        """Return the open photos by cluster and guess, the largest groups first."""
        open_ = self._one_a_burst(np.flatnonzero(self.is_open))
        guesses = [self._guesses[0][at] if self.fit.knows else None for at in open_]
        numbers = {guess: at for at, guess in enumerate(dict.fromkeys(guesses))}
        keys = self.space.clusters[open_] * len(numbers) + [numbers[each] for each in guesses]
        found = [Group(self._typical_first(open_[at]), guesses[at[0]]) for at in members_of(keys)]
        return sorted(found, key=lambda group: -len(group.rows))

    def new_groups(self) -> list[Group]:
        """Return the clusters that are unlike the labelled photos and the starting model's."""
        open_ = self._one_a_burst(np.flatnonzero(self.is_open))
        found = []
        for members in (open_[at] for at in members_of(self.space.clusters[open_])):
            marks = self.unfamiliar[members]
            if marks.sum() >= max(_NEW_LEAST, _NEW_SHARE * len(marks)):
                found.append((-marks.mean(), Group(self._typical_first(members), None)))
        return [group for _, group in sorted(found)]

    def nearest(self, scores: np.ndarray, count: int) -> list[int]:
        """Return the photos with the highest scores, no two of one burst."""
        return self._rows(self._one_a_burst(np.argsort(-scores, kind="stable"))[:count])

    @cached_property
    def unfamiliar(self) -> np.ndarray:
        """Whether each photo is far from every labelled one, and from the starting model's."""
        space, has_model = self.space, bool(self.space.model_scores.size)
        if not len(self._labelled):
            return space.unfamiliar
        known = space.points[np.random.default_rng(0).permutation(self._labelled)[:_MOST_COMPARED]]
        nearest = [(space.points[span] @ known.T).max(1) for span in spans(len(space), 2048)]
        is_far = (np.concatenate(nearest) < _FAR) & ~self.is_in_labelled_burst
        return np.asarray(is_far & space.unfamiliar if has_model else is_far)

    def _open_among(self, order: np.ndarray) -> np.ndarray:
        found = np.array([self.position[r] for r in order.tolist() if r in self.position], int)
        return np.asarray(found[self.is_open[found]])

    def _one_a_burst(self, positions: np.ndarray) -> np.ndarray:
        return positions[np.sort(np.unique(self.space.bursts[positions], return_index=True)[1])]

    def _typical_first(self, positions: np.ndarray) -> list[int]:
        points = self.space.points[positions]
        return self._rows(positions[np.argsort(-points @ points.mean(0), kind="stable")])

    def _rows(self, positions: np.ndarray) -> list[int]:
        return list(self.space.rows[positions].tolist())
