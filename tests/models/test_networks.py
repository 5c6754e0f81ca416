import numpy as np
import pytest

from paddlecls import InputError
from paddlecls.config import load_recipe
from paddlecls.models import AttentionCNN, DenseCNN, MultiScaleFusion, MyCNN
from paddlecls.models.factory import build_network

import paddle  # isort: skip


def linears(network):
    return [
        tuple(layer.weight.shape)
        for layer in network.sublayers()
        if isinstance(layer, paddle.nn.Linear)
    ]


def size(layer):
    return sum(int(np.prod(parameter.shape)) for parameter in layer.parameters())


def from_recipe(name, classes):
    config = load_recipe(name)
    return build_network(
        config.model, classes, config.input_size, config.seed, starting_weights=False
    )


@pytest.mark.parametrize(
    ("kind", "width"),
    [(MyCNN, 12_000), (MultiScaleFusion, 18_272), (DenseCNN, 446_520), (AttentionCNN, 12_000)],
)
def test_the_first_linear_layer_is_sized_at_once(kind, width):
    network = kind(num_classes=7, input_size=64)
    assert linears(network) == [(width, 64), (64, 7)]
    assert all(layer.training for layer in network.sublayers())
    assert not any(
        value.numpy().any()
        for name, value in network.state_dict().items()
        if name.endswith("_mean")
    )


@pytest.mark.parametrize("kind", [MyCNN, MultiScaleFusion, DenseCNN, AttentionCNN])
def test_any_size_works_and_every_weight_learns(kind):
    network = kind(num_classes=3, input_size=(37, 50))
    logits = network(paddle.randn([2, 3, 37, 50]))
    logits.square().sum().backward()
    assert logits.shape == [2, 3]
    assert all(p.grad is not None for p in network.parameters() if not p.stop_gradient)


def test_dense_cnn_counts_53215_without_its_lazy_layer():
    assert size(DenseCNN(num_classes=7, input_size=64)) - (446_520 + 1) * 64 == 53_215


def test_too_small_an_input_is_named():
    with pytest.raises(InputError, match="too small"):
        MyCNN(7, 12)


@pytest.mark.parametrize(
    ("recipe", "classes", "widths", "parameters"),
    [
        ("cifar10", 10, [1024, 64], 122_570),
        ("fashion_mnist", 10, [784, 128], 101_770),
        ("dogs_cats_cnn", 2, [4608, 256], 1_274_562),
        ("dogs_cats_resnet34", 2, [2048, 256], 21_826_754),
        ("dogs_cats_joined", 2, [4096, 256], 37_065_730),
        ("peach", 4, [230_400, 128, 64], 29_499_844),
        ("intel_cnn", 6, [800, 180, 100, 50], 1_187_286),
        ("intel_vgg16", 6, [8192, 180, 140, 120, 50], 1_523_356),
    ],
)
def test_the_other_tutorials_architectures(recipe, classes, widths, parameters):
    network = from_recipe(recipe, classes)
    assert linears(network) == list(zip(widths, [*widths[1:], classes], strict=True))
    assert size(network.learner) == parameters


def test_the_bag_has_ten_heads_of_50_to_99_units():
    widths = [linears(member)[0][1] for member in from_recipe("intel_bagged", 6).members]
    assert len(widths) == 10
    assert 50 <= min(widths) < max(widths) <= 99


@pytest.mark.parametrize(
    ("recipe", "bound"), [("cifar10", (6 / (27 + 288)) ** 0.5), ("dogs_cats_cnn", 27**-0.5)]
)
def test_keras_and_torch_initialisers(recipe, bound):
    assert 0.95 * bound < float(from_recipe(recipe, 2).parameters()[0].abs().max()) <= bound
