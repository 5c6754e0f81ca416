import numpy as np
import pytest

from paddlecls.config import AugmentConfig
from paddlecls.data.augment import change_pictures, mix_pictures
from tests.helpers import photo

PIXELS = np.stack([photo(seed, (40, 32)) for seed in range(40)])


def changed(seed=0, **options):
    return change_pictures(
        PIXELS.copy(), (32, 40), AugmentConfig(**options), np.random.default_rng(seed)
    )


@pytest.mark.parametrize(
    "options",
    [{"crop": 0.3}, {"flip": True}, {"policy": "trivial"}, {"policy": "rand"}, {"erase": 0.9}],
)
def test_each_change_is_random_but_repeatable(options):
    assert changed(**options).shape == PIXELS.shape
    assert np.array_equal(changed(**options), changed(**options))
    assert not np.array_equal(changed(**options), changed(1, **options))


def test_nothing_asked_nothing_changed():
    assert np.array_equal(changed(), PIXELS)


@pytest.mark.parametrize("options", [{"mixup": 1}, {"cutmix": 1}])
def test_targets_are_mixed_as_the_pixels_are(options):
    inputs = np.stack([np.zeros((3, 20, 20)), np.ones((3, 20, 20))])
    mixed, targets = mix_pictures(
        inputs, np.eye(2), AugmentConfig(**options), np.random.default_rng(1)
    )
    assert 0 < targets[0, 1] < 1
    np.testing.assert_allclose(mixed.mean((1, 2, 3)), targets[:, 1])
