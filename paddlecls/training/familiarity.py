"""Setting the unfamiliar mark, by the same arithmetic as Scorer's."""

from collections.abc import Callable

import numpy as np

from paddlecls.arrays import unit_rows
from paddlecls.data.imageset import Split
from paddlecls.data.scanned import ScannedSet
from paddlecls.data.splits import spread_sample

FALSE_UNFAMILIAR = 0.02  # the share of ordinary pictures that the mark is allowed to catch
_MOST_TO_SET_THE_MARK = 2000
_ROUNDING = 2e-6  # by which a cosine differs between backends


class Familiarity:
    """The features of some training pictures, and how near to one an ordinary picture lies."""

    def __init__(
        self,
        data: ScannedSet,
        held_out: np.ndarray,
        embed: Callable[[np.ndarray], np.ndarray],
        most_references: int,
    ) -> None:
        images = data.images
        training, size = images.where(Split.TRAIN), max(most_references, 2 * len(images.classes))
        rows = training[spread_sample(images.labels[training], size)]
        self.references = unit_rows(embed(rows))
        self._reference_groups, self._groups = data.groups[rows], data.groups

        unseen = held_out if len(held_out) else rows
        unseen = np.sort(np.random.default_rng(0).permutation(unseen)[:_MOST_TO_SET_THE_MARK])
        cosines = np.sort(self.of(unseen, embed(unseen))[0])
        rank = int(FALSE_UNFAMILIAR * (len(cosines) + 1))
        self.threshold = float(cosines[rank - 1] - _ROUNDING if rank else cosines[0] - 0.05)

    def of(self, rows: np.ndarray, embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return cosines to the nearest reference of another group, and the features."""
        features = unit_rows(embeddings)
        cosines = features @ self.references.T
        cosines[self._groups[rows][:, None] == self._reference_groups] = -1
        return cosines.max(1), features
