"""Which pictures must stay together, and holding some out without parting them."""

from dataclasses import replace

import numpy as np

from paddlecls.config import DataConfig
from paddlecls.data.duplicates import connected
from paddlecls.data.imageset import ImageSet, Split

BURST_GAP_SECONDS = 5
BURST_LENGTH_SECONDS = 60
_MOST_IN_A_SECOND = 30  # more than any camera takes: its clock had stopped
TUTORIAL_STRIDE = 8


def find_bursts(facts: np.ndarray) -> np.ndarray:
    """Return a number for each picture, which it shares with shots taken seconds from it."""
    bursts = np.arange(len(facts))
    timed = np.flatnonzero(~np.isnan(facts["taken"]))
    shots = np.stack(
        [np.unique(facts["camera"][timed], return_inverse=True)[1], facts["taken"][timed]], 1
    )
    moments, moment_of, sizes = np.unique(shots, axis=0, return_inverse=True, return_counts=True)
    burst_of = np.zeros(len(moments), int)
    first = 0
    for at, (camera, time) in enumerate(moments.tolist()):
        is_soon = time - moments[at - 1, 1] <= BURST_GAP_SECONDS
        is_short = time - moments[first, 1] <= BURST_LENGTH_SECONDS
        first = burst_of[at] = first if camera == moments[first, 0] and is_soon and is_short else at
    moment_of = moment_of.reshape(-1)
    real = sizes[moment_of] <= _MOST_IN_A_SECOND
    bursts[timed[real]] = len(facts) + burst_of[moment_of[real]]
    return bursts


def units(
    images: ImageSet, facts: np.ndarray, copies: np.ndarray, options: DataConfig
) -> np.ndarray:
    """Number the sets of pictures that no split or fold may part: groups, copies and bursts."""
    ties = [np.where(images.groups >= 0, images.groups, -1 - np.arange(len(images)))]
    if "copies" in options.keep_together:
        ties.append(copies)
    if "bursts" in options.keep_together:
        ties.append(find_bursts(facts))
    pairs = []
    for tie in ties:
        _, first, member = np.unique(tie, return_index=True, return_inverse=True)
        pairs.append(np.stack([first[member], np.arange(len(images))], axis=1))
    return connected(len(images), np.concatenate(pairs))


def hold_out(images: ImageSet, unit_of: np.ndarray, share: float | str, seed: int) -> ImageSet:
    """Move whole units of training pictures to validation: a `share`, or the tutorial's 1 in 8.

    Every class keeps at least one training picture.
    """
    training = images.where(Split.TRAIN)
    members = members_of(unit_of[training])
    sizes = images.counts(Split.TRAIN)
    held = np.zeros_like(sizes)
    if isinstance(share, str):
        members = _every_eighth(members, images.labels[training])
        wanted = None
    else:
        members = [members[at] for at in np.random.default_rng(seed).permutation(len(members))]
        wanted = np.maximum(1, np.round(sizes * share))

    parts = images.splits.copy()

    def move(unit: np.ndarray, only_if_nearer: bool) -> None:
        if parts[training[unit[0]]] != Split.TRAIN:
            return
        classes, counts = np.unique(images.labels[training[unit]], return_counts=True)
        now = held[classes]
        if wanted is None:
            helps = True
        elif only_if_nearer:
            helps = (
                np.sum(
                    (np.abs(now + counts - wanted[classes]) - np.abs(now - wanted[classes]))
                    / wanted[classes]
                )
                < 0
            )
        else:
            helps = (now == 0).any()
        if helps and (now + counts < sizes[classes]).all():
            held[classes] += counts
            parts[training[unit]] = Split.VALIDATION

    for unit in members:
        move(unit, only_if_nearer=True)
    if wanted is not None and not held.all():  # units too large to fit are better than none
        for unit in sorted(members, key=len):
            move(unit, only_if_nearer=False)
    return replace(images, splits=parts)


def members_of(numbers: np.ndarray) -> list[np.ndarray]:
    """Return the positions that share each number, in order of the numbers."""
    order = np.argsort(numbers, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1) if len(order) else []


def spread_sample(labels: np.ndarray, size: int, seed: int = 0) -> np.ndarray:
    """Return up to `size` positions, taken from the classes in turn so that none is missed."""
    rng = np.random.default_rng(seed)
    turn = np.zeros(len(labels), int)
    for members in members_of(labels):
        turn[members] = rng.permutation(len(members))
    return np.sort(np.argsort(turn, kind="stable")[:size])


def _every_eighth(members: list[np.ndarray], labels: np.ndarray) -> list[np.ndarray]:
    classes = np.array([labels[unit[0]] for unit in members])
    return [members[at] for in_class in members_of(classes) for at in in_class[::TUTORIAL_STRIDE]]
