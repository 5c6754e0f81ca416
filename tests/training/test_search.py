"""Model selection, on plain arrays."""

import numpy as np
import pytest

from paddlecls.config import load_recipe
from paddlecls.hub import DownloadError
from paddlecls.models.probe import Stage
from paddlecls.models.weights import fill
from paddlecls.tasks import Task
from paddlecls.training import selection
from paddlecls.training.look_alikes import scene_groups
from paddlecls.training.search import Search
from paddlecls.training.selection import Blend, Sample

import paddle  # isort: skip

TASK = Task(["a", "b"])


def sample_of(labels):
    return Sample(TASK, np.arange(len(labels)), labels, np.arange(len(labels)))


def features(labels, strength, seed=0, width=12):
    values = np.random.default_rng(seed).normal(size=(len(labels), width)).astype(np.float32)
    values[:, :4] += strength * labels[:, None]
    return values


def searched(count=240, photo_size=(200, 200), offline=(), keys=None, **strengths):
    """Return the search, and how many rows each backbone was asked for."""
    labels, asked = np.arange(count) % 2, {}

    def transform(_size, views, rows):
        stores = []
        for view in views:
            if view.backbone in offline:
                raise DownloadError("no network")
            name = "detail" if "extremes" in view.taps else view.backbone.partition("_")[0]
            asked[name] = max(asked.get(name, 0), len(rows))
            stores += [features(labels, strengths.get(name, 0), len(name + t)) for t in view.taps]
        return stores

    search = Search(load_recipe(None, keys or {}), sample_of(labels), transform, photo_size)
    search.run()
    return search, asked


def chosen(search):
    return [[(view.backbone, view.size[0]) for view in stage.views] for stage in search.stages]


SMALL, MEDIUM, LARGE = ("mobilenet_v3", 224), ("dinov2_small", 224), ("siglip2_base", 224)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"mobilenet": 9}, [[SMALL]]),
        ({"mobilenet": 9, "count": 60}, [[MEDIUM, SMALL]]),
        ({"dinov2": 9}, [[MEDIUM, SMALL]]),
        ({"dinov2": 9, "count": 702}, [[("dinov2_small", 168), SMALL]]),
        ({"dinov2": 0.6, "siglip2": 2}, [[MEDIUM, SMALL], [LARGE]]),
        ({"dinov2": 0.6, "keys": {"train.effort": "low"}}, [[("dinov2_small", 126), SMALL]]),
        ({"siglip2": 2, "keys": {"train.effort": "high"}}, [[MEDIUM, SMALL], [LARGE]]),
        ({"siglip2": 2, "keys": {"train.effort": "max"}}, [[("dinov2_base", 224), SMALL], [LARGE]]),
        ({"keys": {"model.name": "resnet18+vgg16"}}, [[("resnet18", 224), ("vgg16", 224)]]),
        ({"detail": 9, "photo_size": (1260, 500)}, [[MEDIUM, ("mobilenet_v3", 704)]]),
        ({"mobilenet": 1, "dinov2": 9, "photo_size": (900, 900)}, [[MEDIUM, SMALL]]),
    ],
)
def test_each_branch_takes_only_what_pays(given, expected):
    search, asked = searched(**given)
    assert chosen(search) == expected
    assert ("siglip2" in asked) == (len(expected) == 2)
    assert search.input_size == ((704, 288) if "detail" in given else (224, 224))


def test_the_large_backbone_sees_the_hard_pictures_and_mends_them():
    search, asked = searched(600, dinov2=0.8, siglip2=2)
    labels = search.sample.labels
    first = np.mean(search.stages[0].blend.judged_logits.argmax(1) != labels)
    assert 420 <= asked["siglip2"] < 450 and search.stages[1].share < 0.8
    assert np.mean(search.logits[np.arange(600)].argmax(1) != labels) < first / 2


@pytest.mark.parametrize(
    ("missing", "expected"), [("siglip2_base", [[MEDIUM, SMALL]]), ("dinov2_small", [[SMALL]])]
)
def test_offline_it_trains_on_what_it_has_and_says_so(missing, expected, caplog):
    assert chosen(searched(offline=[missing])[0]) == expected
    assert "Training without" in caplog.text


def out_of_fold(blend):
    logits = selection.RowStore(len(blend.sample.rows), (2,), np.float32)
    blend.fill_out_of_fold(logits)
    return logits[blend.sample.rows]


def test_blending_useless_features_does_not_flatter():
    labels, fitted, reported = np.arange(80) % 2, [], []
    for trial in range(4):
        stores = [features(labels, 0, 20 * trial + seed, 60) for seed in range(12)]
        blend = Blend(sample_of(labels), stores, [[at] for at in range(12)])
        fitted.append(blend.accuracy())
        reported.append(np.mean(out_of_fold(blend).argmax(1) == labels))
    assert np.mean(reported) < 0.56 < np.mean(fitted)


def test_probabilities_reflect_the_classes_real_shares():
    labels = (np.arange(300) % 10 == 0).astype(int)
    blend = Blend(sample_of(labels), [features(labels, 0)], [[0]])
    assert TASK.probabilities(out_of_fold(blend))[:, 1].mean() == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("landmarks", [1500, 30])
def test_the_saved_stage_computes_the_blend(landmarks, monkeypatch):
    """With few landmarks, the wide head is linear and the narrow one a kernel."""
    monkeypatch.setattr(selection, "MOST_LANDMARKS", landmarks)
    labels = np.arange(120) % 2
    stores = [features(labels, 1, 0), features(labels, 1, 1, 40)]
    blend = Blend(sample_of(labels), stores, [[0], [1], [0, 1]])
    blend.factors[:] = 1
    shape, weights = blend.as_stage()
    assert len(shape["kernels"]) == (3 if landmarks > 120 else 1)
    fill(stage := Stage([], shape, 2), weights, "the test")
    fitted = (
        head.ridge._features(np.arange(120)) @ weight + bias
        for head in blend.heads
        for weight, bias in [head.ridge.solve(head.penalty)]
    )
    found = stage.logits(list(map(paddle.to_tensor, stores)))
    np.testing.assert_allclose(found, sum(fitted), atol=2e-3)


def test_shots_of_one_scene_are_grouped_within_their_class():
    rng, scenes = np.random.default_rng(0), np.arange(60) // 5
    looks = (rng.normal(size=(12, 50))[scenes] + 0.3 * rng.normal(size=(60, 50))).astype(np.float32)
    blend = Blend(sample := sample_of(scenes % 2), [looks], [[0]])
    groups = scene_groups(sample, blend.blocks)
    assert groups.tolist() == scenes.tolist()
    parted = blend.held_out_logits(np.arange(60), groups).argmax(1) == sample.labels
    assert blend.accuracy() == 1 and parted.mean() < 0.75
