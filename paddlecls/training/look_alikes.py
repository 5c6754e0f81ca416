"""Shots of one scene vouch for each other. This measures the accuracy when they cannot."""

from collections.abc import Sequence

import numpy as np

from paddlecls.data.groups import joined
from paddlecls.data.splits import members_of
from paddlecls.features.scaling import Standardised
from paddlecls.training.selection import Sample

_SAME_SCENE = 0.6  # the mean cosine of early features, between two clusters of one class
_LARGEST = 0.8  # of its class: what nearly a whole class shares is the class's own look
_MOST_CLUSTERED = 2000


def scene_groups(sample: Sample, blocks: Sequence[Standardised]) -> np.ndarray:
    """Return the sample's groups, joined where pictures of one class show the same scene."""
    from scipy.cluster import hierarchy

    scenes = np.full(len(sample.rows), -1)
    for members in members_of(sample.labels):
        members = members[:_MOST_CLUSTERED]
        if len(members) < 3:
            continue
        vectors = (block[sample.rows[members]] for block in blocks)
        cosines = sum(each @ each.T for each in vectors) / len(blocks)
        distances = (1 - cosines[np.triu_indices(len(members), 1)]).clip(0)  # type: ignore[index]
        tree = hierarchy.linkage(distances, "average")
        waiting = [hierarchy.to_tree(tree)]
        while waiting:
            node = waiting.pop()
            is_scene = node.dist <= 1 - _SAME_SCENE and node.count <= _LARGEST * len(members)
            if is_scene or node.is_leaf():
                scenes[members[node.pre_order()]] = members[node.pre_order()[0]]
            else:
                waiting += [node.left, node.right]
    return joined(sample.groups, scenes)
