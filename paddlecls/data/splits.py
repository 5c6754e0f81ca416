"""Holding pictures out without parting a group."""

from dataclasses import replace

import numpy as np

from paddlecls.data.imageset import ImageSet, Split

TUTORIAL_STRIDE = 8


def hold_out(images: ImageSet, groups: np.ndarray, share: float | str, seed: int) -> ImageSet:
    """Move whole groups of training pictures to validation: a `share`, or the tutorial's 1 in 8.

    Every class keeps at least one training picture.
    """
    training = images.where(Split.TRAIN)
    members = members_of(groups[training])
    sizes = np.bincount(images.labels[training], minlength=len(images.classes))
    held = np.zeros_like(sizes)
    if isinstance(share, str):
        members = _every_eighth(members, images.labels[training])
        wanted = None
    else:
        members = [members[at] for at in np.random.default_rng(seed).permutation(len(members))]
        wanted = np.maximum(1, np.round(sizes * share))

    splits = images.splits.copy()

    def move(group: np.ndarray, only_if_nearer: bool) -> None:
        if splits[training[group[0]]] != Split.TRAIN:
            return
        classes, counts = np.unique(images.labels[training[group]], return_counts=True)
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
            splits[training[group]] = Split.VALIDATION

    for group in members:
        move(group, only_if_nearer=True)
    if wanted is not None and not held.all():  # groups too large to fit are better than none
        for group in sorted(members, key=len):
            move(group, only_if_nearer=False)
    return replace(images, splits=splits)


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
    classes = np.array([labels[group[0]] for group in members])
    return [members[at] for in_class in members_of(classes) for at in in_class[::TUTORIAL_STRIDE]]
