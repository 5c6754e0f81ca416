"""Which pictures must stay together in every split: the user's groups, copies and bursts."""

from collections.abc import Iterable

import numpy as np

from paddlecls.data.scan import Scan
from paddlecls.data.splits import members_of
from paddlecls.data.thumbnails import brightness
from paddlecls.parallel import spans

BURST_GAP_SECONDS = 5
BURST_LENGTH_SECONDS = 60
_MOST_IN_A_SECOND = 30  # more than any camera takes: its clock had stopped
_SHORT_RUN = 5  # shots
_SAME_SCENE = 0.6  # of the usual difference between two pictures of the class


def joined(*numberings: np.ndarray) -> np.ndarray:
    """Number the sets that share a number in any numbering, in order of their first members.

    A negative number joins nothing.
    """
    from scipy.sparse import coo_array, csgraph

    rows = np.arange(len(numberings[0]), dtype=np.int32)  # older scipy misreads wider indices
    firsts = []
    for numbers in numberings:
        _, first, member = np.unique(numbers, return_index=True, return_inverse=True)
        firsts.append(np.where(numbers < 0, rows, first[member]).astype(np.int32))
    ends = np.concatenate(firsts), np.tile(rows, len(firsts))
    links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(rows),) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


def find_bursts(scan: Scan, classes: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return a number for each picture, which it shares with the other shots of its burst.

    A burst is shots from one camera and one of the user's `groups`, seconds apart. In a long run
    of them each must also resemble the one before, or it shows another thing, shot quickly.
    """
    bursts, facts = np.arange(len(scan)), scan.facts
    rows = np.flatnonzero(~np.isnan(facts["taken"]))
    cameras = np.unique(facts["camera"][rows], return_inverse=True)[1]
    shots = np.stack([cameras, groups[rows], facts["taken"][rows]], 1)
    _, moment, at_once = np.unique(shots, axis=0, return_inverse=True, return_counts=True)
    order = np.argsort(moment.ravel(), kind="stable")
    order = order[at_once[moment.ravel()[order]] <= _MOST_IN_A_SECOND]
    rows, steps, times = rows[order], np.diff(shots[order], axis=0), shots[order, 2]

    follows = ~steps[:, :2].any(1) & (steps[:, 2] <= BURST_GAP_SECONDS)
    run = np.cumsum(~follows)
    doubtful = np.flatnonzero(follows & (np.bincount(run, follows)[run] >= _SHORT_RUN))
    if len(doubtful):
        before, after = rows[doubtful], rows[doubtful + 1]
        usual = _usual_differences(scan, classes, np.unique(classes[after]))
        limits = _SAME_SCENE * np.array([usual[each] for each in classes[after].tolist()])
        follows[doubtful] = _differences(scan, before, after) <= limits

    first = 0
    for at in range(1, len(rows)):
        if not follows[at - 1] or times[at] - times[first] > BURST_LENGTH_SECONDS:
            first = at
        bursts[rows[at]] = rows[first]
    return bursts


def _usual_differences(scan: Scan, classes: np.ndarray, wanted: Iterable[int]) -> dict[int, float]:
    rng = np.random.default_rng(0)
    members = {int(classes[rows[0]]): rows for rows in members_of(classes)}
    return {
        label: float(np.median(_differences(scan, *rng.choice(members[label], (2, 64)))))
        for label in wanted
    }


def _differences(scan: Scan, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A low quantile, so that an animal moving through a scene leaves it the same scene."""
    found = np.empty(len(first))
    for span in spans(len(first), 4096):
        a, b = (brightness(scan.thumbnails(rows[span]), 24) for rows in (first, second))
        found[span] = np.quantile(np.abs(a - b), 0.6, axis=1) + 0.1
    return found
