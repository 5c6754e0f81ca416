"""Shots of one scene vouch for each other. These groups let them be held out together."""

from collections.abc import Sequence

import numpy as np

from paddlecls.data.duplicates import leaves
from paddlecls.data.groups import joined
from paddlecls.features.scaling import Standardised
from paddlecls.parallel import spans
from paddlecls.training.selection import Sample

_SAME_SCENE = 0.6  # the mean cosine of early features, between two clusters
_MOST_SHOTS = 24  # a larger cluster is a kind of thing, not one scene
_MOST_OF_A_CLASS = 0.8  # what nearly a whole class shares is the class's own look
_MOST_CLUSTERED = 2000  # at once
_SKETCH_WIDTH = 32


def scene_groups(sample: Sample, blocks: Sequence[Standardised]) -> np.ndarray:
    """Return the sample's groups, joined where pictures show the same scene.

    A scene spans the classes. Holding out only one class's shots of it would leave the other's to
    teach that the scene means that other class.
    """
    from scipy.cluster import hierarchy

    def vectors(positions: np.ndarray | slice) -> np.ndarray:
        return np.hstack([block[sample.rows[positions]] for block in blocks]) / len(blocks) ** 0.5

    rng, count = np.random.default_rng(0), len(sample.rows)
    directions = rng.standard_normal((vectors(slice(1)).shape[1], _SKETCH_WIDTH), np.float32)
    sketches = np.concatenate([vectors(span) @ directions for span in spans(count, 4096)])
    most = _MOST_OF_A_CLASS * np.bincount(sample.labels)
    scenes = np.full(count, -1)
    for members in leaves(sketches, np.arange(count), _MOST_CLUSTERED, rng):
        points = vectors(members)
        distances = (1 - points @ points.T)[np.triu_indices(len(members), 1)].clip(0)
        waiting = [hierarchy.to_tree(hierarchy.linkage(distances, "average"))]
        while waiting:
            node = waiting.pop()
            if node.dist <= 1 - _SAME_SCENE and node.count <= _MOST_SHOTS:
                shots = members[node.pre_order()]
                if (np.bincount(sample.labels[shots], minlength=len(most)) <= most).all():
                    scenes[shots] = shots[0]
                    continue
            waiting += [] if node.is_leaf() else [node.left, node.right]
    return joined(sample.groups, scenes)
