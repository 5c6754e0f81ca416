import signal
import tracemalloc
from contextlib import nullcontext
from unittest.mock import Mock

import numpy as np
import pytest

from paddlecls._cpu_ops import convolution, elementwise, faster, normalisation, pooling, shards
from paddlecls.models import DenseCNN, MultiScaleFusion, MyCNN, SmallResNet
from paddlecls.models.backbones.convnets import Vgg

import paddle  # isort: skip
from paddle import nn  # isort: skip


def doubled(layer):
    layer.register_forward_post_hook(lambda _layer, _inputs, output: 2 * output)
    return layer


CASES = {
    "wide convolution": (lambda: nn.Conv2D(3, 6, 5), (9, 3, 64, 60)),
    "wide, padded": (lambda: nn.Conv2D(4, 5, 3, padding=1), (3, 4, 30, 31)),
    "wide, strided": (lambda: nn.Conv2D(3, 4, 7, 2, 3, bias_attr=False), (2, 3, 63, 64)),
    "narrow convolution": (lambda: nn.Conv2D(16, 12, 4), (37, 16, 13, 13)),
    "narrow, strided": (lambda: nn.Conv2D(4, 5, (3, 2), (2, 1), (1, 0)), (5, 4, 9, 8)),
    "one by one": (lambda: nn.Conv2D(4, 5, 1), (1, 4, 30, 30)),
    "same shape, wide": (lambda: nn.Conv2D(4, 4, (3, 5), padding=(1, 2)), (3, 4, 30, 31)),
    "same shape, narrow": (lambda: nn.Conv2D(6, 6, 3, padding=1, groups=2), (5, 6, 7, 8)),
    # An odd number of rows cannot be stacked in twos, so these keep to the plain layout.
    "wide, odd rows": (lambda: nn.Conv2D(4, 5, 3, padding=1), (3, 4, 31, 30)),
    "same shape, odd rows": (lambda: nn.Conv2D(4, 4, (3, 5), padding=(1, 2)), (3, 4, 31, 30)),
    "winograd": (lambda: nn.Conv2D(64, 64, 3, padding=1), (8, 64, 16, 16)),
    "winograd, ragged": (lambda: nn.Conv2D(80, 96, 3, padding=(0, 2)), (9, 80, 13, 17)),
    "stacked, narrow": (lambda: nn.Conv2D(6, 16, 5), (37, 6, 30, 27)),
    "stacked, padded": (lambda: nn.Conv2D(2, 3, (4, 2), padding=(2, 1)), (3, 2, 50, 61)),
    "depthwise": (lambda: nn.Conv2D(4, 4, 5, padding=2, groups=4), (2, 4, 30, 29)),
    "grouped, strided": (lambda: nn.Conv2D(4, 6, 3, 2, 1, groups=2), (3, 4, 9, 9)),
    "padding by name": (lambda: nn.Conv2D(4, 4, 3, groups=4, padding="SAME"), (2, 4, 9, 9)),
    "batch norm": (lambda: nn.BatchNorm2D(6), (40, 6, 60, 60)),
    "batch norm and relu": (lambda: nn.Sequential(nn.BatchNorm2D(5), nn.ReLU()), (3, 5, 9, 10)),
    "convolution and pool": (
        lambda: nn.Sequential(nn.Conv2D(3, 4, 3), nn.ReLU(), nn.MaxPool2D(2)),
        (37, 3, 15, 12),
    ),
    "a hook": (
        lambda: nn.Sequential(doubled(nn.Conv2D(3, 4, 3)), nn.ReLU(), nn.MaxPool2D(2)),
        (2, 3, 8, 8),
    ),
    "convolution and wider pool": (
        lambda: nn.Sequential(nn.Conv2D(3, 4, 3), nn.ReLU(), nn.MaxPool2D(3)),
        (2, 3, 15, 12),
    ),
    "pool": (lambda: nn.MaxPool2D(2), (30, 6, 61, 60)),
    "pool of ties": (lambda: nn.Sequential(nn.Hardtanh(0, 0.1), nn.MaxPool2D(2)), (2, 3, 8, 8)),
    "overlapping pool": (lambda: nn.MaxPool2D(3, 2, 1), (2, 3, 11, 12)),
    "upsample": (lambda: nn.Upsample([64, 50], mode="nearest"), (2, 3, 30, 23)),
    "linear": (lambda: nn.Linear(7, 5), (3, 4, 7)),
    "MyCNN": (lambda: MyCNN(3, 40), (6, 3, 40, 40)),
    "MultiScaleFusion": (lambda: MultiScaleFusion(3, 40), (6, 3, 40, 40)),
    "DenseCNN": (lambda: DenseCNN(3, 24), (6, 3, 24, 24)),
    "a backbone": (lambda: Vgg(11), (2, 3, 32, 32)),
    "SmallResNet": (lambda: SmallResNet(3), (4, 3, 32, 32)),
}


def everything(layer, shape, context):
    """Return the output, every gradient and the running statistics."""
    rng = np.random.default_rng(0)
    x = paddle.to_tensor(rng.normal(0.3, 1, shape).astype(np.float32), stop_gradient=False)
    with context:
        y = layer(x)
        y.backward(paddle.to_tensor(rng.normal(size=y.shape).astype(np.float32)))
    gradients = [p.grad for p in layer.parameters() if not p.stop_gradient]
    return [each.numpy() for each in (y, x.grad, *gradients, *layer.state_dict().values())]


def assert_alike(plain, fast):
    for expected, found in zip(plain, fast, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * max(1, np.abs(expected).max()))


def built(make, signed=True):
    paddle.seed(0)
    layer = make()
    for each in layer.sublayers(include_self=True):
        if isinstance(each, nn.Dropout | nn.Dropout2D):
            each.eval()
        if isinstance(each, nn.BatchNorm2D):
            weight = paddle.randn(each.weight.shape)
            each.weight.set_value(weight if signed else weight.abs())
            each.bias.set_value(paddle.randn(each.bias.shape))
    return layer


@pytest.mark.parametrize("name", CASES)
def test_outputs_and_gradients_are_the_plain_ones(name):
    make, shape = CASES[name]
    layer = built(make)
    assert_alike(
        everything(built(make), shape, nullcontext()), everything(layer, shape, faster(layer))
    )
    assert "forward" not in vars(layer)


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith(("winograd", "stack"))])
def test_those_cases_take_the_path_that_they_name(name, monkeypatch):
    make, shape = CASES[name]
    kind = "Winograd" if name.startswith("winograd") else "StackedPlan"
    monkeypatch.setattr(convolution, kind, spy := Mock(wraps=getattr(convolution, kind)))
    convolution.conv2d(make(), paddle.ones(shape))
    spy.assert_called_once()


@pytest.mark.parametrize("pool", [(2,), (3, 2, 1)])
@pytest.mark.parametrize("between", [[], [nn.ReLU()]], ids=["plain", "relu"])
def test_pooling_before_a_positive_batch_norm_changes_nothing(between, pool):
    def make():
        return nn.Sequential(nn.BatchNorm2D(5), *between, nn.MaxPool2D(*pool))

    plain, fast, shape = built(make, signed=False), built(make, signed=False), (40, 5, 61, 50)
    assert_alike(everything(plain, shape, nullcontext()), everything(fast, shape, faster(fast)))


def test_fused_channel_dropout_is_a_multiplication_by_its_mask(monkeypatch):
    mask = elementwise.kept((4, 5, 1), 0.5)
    monkeypatch.setattr(normalisation, "kept", lambda *_: mask)

    class Masked(nn.Layer):
        def forward(self, x):
            return x * paddle.to_tensor(mask[..., None])

    plain, fast = (
        built(lambda end=end: nn.Sequential(nn.BatchNorm2D(5), nn.ReLU(), end))
        for end in (Masked(), nn.Dropout2D(0.5))
    )
    fast.train()
    assert_alike(
        everything(plain, (4, 5, 9, 9), nullcontext()), everything(fast, (4, 5, 9, 9), faster(fast))
    )


def test_dropout_drops_its_share_and_follows_paddles_seed():
    layer, x = nn.Dropout(0.25), paddle.ones([200, 200])
    x.stop_gradient = False
    with faster(layer):
        paddle.seed(1)
        first, second = layer(x), layer(x)
        paddle.seed(1)
        assert np.array_equal(layer(x), first) and not np.array_equal(first, second)
    first.sum().backward()
    assert np.array_equal(x.grad, first)
    np.testing.assert_allclose(
        [np.mean(first.numpy() == 0), first.numpy().max()], [0.25, 4 / 3], atol=0.01
    )


@pytest.mark.parametrize(
    "operation",
    [convolution._Convolution, normalisation._Normalise, pooling._MaxPool, elementwise._AddBias],
)
def test_ctrl_c_in_a_backward_pass_is_a_keyboard_interrupt(operation, monkeypatch, request):
    # A shell's background jobs start with Ctrl-C ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    network = nn.Sequential(nn.Conv2D(3, 4, 3), nn.MaxPool2D(2), nn.BatchNorm2D(4), nn.Linear(9, 2))
    monkeypatch.setattr(operation._backward_function, "backward", interrupt)
    with pytest.raises(KeyboardInterrupt), faster(network):
        network(paddle.ones([2, 3, 20, 20])).sum().backward()


def test_mixed_precision_is_left_to_paddle(monkeypatch):
    monkeypatch.setattr(shards, "_Memory", Mock(side_effect=AssertionError))
    network = nn.Sequential(MyCNN(3, 32), nn.Dropout(), nn.Linear(3, 2))
    with faster(network), paddle.amp.auto_cast(dtype="bfloat16"):
        monkeypatch.setattr(paddle.amp, "is_autocast_enabled", lambda: True)  # on any CPU
        network(paddle.ones([2, 3, 32, 32])).sum().backward()
    assert network[2].weight.grad is not None


def test_only_float32_on_the_cpu_is_shared_with_numpy():
    x = paddle.ones([1, 1, 2, 2])
    on_gpu = Mock(dtype=paddle.float32, place=Mock(is_cpu_place=lambda: False))
    assert shards.is_float_batch(x, x, None)
    for other in (x.astype("bfloat16"), x.astype("float16"), on_gpu):
        assert not shards.is_float_batch(x, other) and not shards.is_plain(other)


def test_steps_leave_no_arrays_behind():
    network, x = MyCNN(), paddle.ones([20, 3, 64, 64])
    tracemalloc.start()
    with faster(network):
        for _ in range(10):
            network(x).sum().backward()
            network.clear_gradients(False)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 5e6
