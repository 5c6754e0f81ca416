import numpy as np
import pytest

from paddlecls import InputError, registry
from paddlecls.config import ModelConfig
from paddlecls.inference.graphs import trace
from paddlecls.models.backbones.pretrained import untrained_backbone
from paddlecls.models.factory import build_network
from paddlecls.models.layers import evaluating
from paddlecls.models.probe import Tapped, View

import paddle  # isort: skip
from paddle import nn  # isort: skip
from paddle.nn import functional as F  # isort: skip

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")
from paddlecls.deploy.to_onnx import to_onnx  # noqa: E402

SHAPE = (4, 10, 14)


class Each(nn.Layer):
    """Gives every part the same input."""

    def __init__(self, parts):
        super().__init__()
        self.parts, self.gain = parts, nn.PReLU(init=0.9)  # a graph needs a parameter
        self.layers = nn.LayerList([part for part in parts if isinstance(part, nn.Layer)])

    def forward(self, x):
        x = self.gain(x)
        return [part(x).clone() for part in self.parts]


class Through(nn.Layer):
    def __init__(self, layer, call):
        super().__init__()
        self.layer, self.call = layer, call

    def forward(self, x):
        return self.call(self.layer, x)


def last(layer):
    return Through(layer, lambda layer, x: layer(x.transpose([0, 2, 3, 1])))


def rows(layer):
    return Through(layer, lambda layer, x: layer(x.flatten(2)))


def cubes(layer):
    return Through(layer, lambda layer, x: layer(x.unsqueeze(1)))


class BatchSizeUser(nn.Layer):
    def __init__(self):
        super().__init__()
        self.token, self.out = self.create_parameter([1, 1, 140]), nn.Linear(700, 3)

    def forward(self, x):
        tokens = paddle.concat([self.token.expand([x.shape[0], -1, -1]), x.flatten(2)], 1)
        return self.out(tokens.reshape([x.shape[0], -1])) + paddle.ones([x.shape[0], 3])


class Assigner(nn.Layer):
    def forward(self, x):
        y = x * 2
        y[:, 0] = 5
        y[:, 1:3, ::2] = x[:, 2:, 1::2]
        return y


ACTIVATIONS = (
    "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid LogSoftmax Mish "
    "PReLU ReLU ReLU6 SELU Sigmoid Silu Softmax Softplus Softshrink Softsign Swish Tanh Tanhshrink "
    "RReLU ThresholdedReLU Dropout Dropout2D AlphaDropout Flatten"
)
LIKE_A_SMALLER_ONE = ("dinov2_base", "resnet34", "vgg16")
LARGE_MODELS = (
    "alexnet densenet121 googlenet inception_v3 mobilenet_v1 mobilenet_v2 resnext50_32x4d "
    "shufflenet_v2_swish vgg11"
)
FAMILIES = {
    "activations": lambda: [
        *(getattr(nn, name)() for name in ACTIVATIONS.split()),
        nn.GELU(True),
        nn.PReLU(4),
        nn.GLU(1),
        nn.Softplus(2, 3),
        nn.Dropout(0.3, mode="downscale_in_infer"),
    ],
    "arithmetic": lambda: [
        *(getattr(paddle, name) for name in ("exp", "expm1", "erf", "sin", "floor", "sign", "neg")),
        *(
            lambda x, name=name: getattr(paddle, name)(x.abs() + 0.1)
            for name in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt", "reciprocal", "square")
        ),
        lambda x: (2 - x) / 3 + x**2 - 1 / (x * x + 1),
        lambda x: paddle.scale(x, 2, 3, bias_after_scale=False),
        lambda x: x.clip(-0.5, 0.2) + x.clip(min=0.1) + x.clip(float("-inf"), 0),
        lambda x: paddle.maximum(x, x[:, :1]) - paddle.minimum(x, paddle.to_tensor(0.2)),
        lambda x: paddle.where((x > 0) & ~(x >= 1) | (x < -1), x, paddle.full_like(x, -3)),
        lambda x: paddle.where(x != 0.5, x, 0.0) + (x <= 0).astype("float32"),
        lambda x: (x * 9).astype("int64") // 4 + (x * 9).astype("int64") % 4,
        lambda x: paddle.lerp(x, x.exp(), 0.3),
        lambda x: x.masked_fill(x > 0, -1e4),
        lambda x: paddle.add_n([x, x.exp()]) % 0.7,
        lambda x: paddle.pow(x.abs() + 1, x),
        lambda x: paddle.matmul(x, x, transpose_y=True),
        lambda x: paddle.matmul(x, x, transpose_x=True),
        lambda x: paddle.bmm(x[:, 0], x[:, 1].transpose([0, 2, 1])),
        lambda x: paddle.einsum("nchw,ndhw->ncd", x, x),
        lambda x: paddle.addmm(paddle.ones([1, 2]), x[:, 0, 0], paddle.ones([14, 2]), 2.0, 3.0),
        lambda x: paddle.dot(x[:, 0, 0], x[:, 1, 1]),
    ],
    "reductions": lambda: [
        *(
            lambda x, name=name, axis=axis, keep=keep: getattr(paddle, name)(x, axis, keepdim=keep)
            for name in ("sum", "mean", "max", "min", "amax", "prod", "logsumexp", "std", "var")
            for axis, keep in ((-1, False), ([1, 2], True))
        ),
        lambda x: x - x.mean() + x.max(),
        lambda x: (x > 0).sum(1),
        lambda x: (x > 1).any(1) | (x > -1).all(1),
        lambda x: x.argmax(1) + x.argmin(1),
        lambda x: x.topk(3)[0],
        lambda x: x.topk(2, 1, largest=False)[1],
        lambda x: x.sort(-1, descending=True),
        lambda x: x.cumsum(2),
        lambda x: F.normalize(x) + F.normalize(x, 1) + F.normalize(x, 3),
        lambda x: paddle.linalg.norm(x, "fro", [2, 3]),
        lambda x: F.cosine_similarity(x, x.exp()),
    ],
    "convolutions": lambda: [
        nn.Conv2D(4, 6, (3, 2), (2, 1), (1, 0), groups=2),
        nn.Conv2D(4, 4, 3, padding=[1, 0, 2, 1], dilation=2, groups=4),
        nn.Conv2D(4, 3, 3, 2, "SAME"),
        nn.Conv2D(4, 3, 3, 2, "VALID"),
        *(nn.Conv2D(4, 3, 3, 1, 1, padding_mode=mode) for mode in ("reflect", "circular")),
        last(nn.Conv2D(4, 3, 3, data_format="NHWC")),
        rows(nn.Conv1D(4, 3, 5, 2, 1)),
        cubes(nn.Conv3D(1, 2, 3, padding=1)),
        nn.Conv2DTranspose(4, 6, 3, 2, 1, output_padding=1, groups=2),
        nn.Conv2DTranspose(4, 4, 2, 2, groups=4),
        nn.Conv2DTranspose(4, 3, 3, dilation=2),
        nn.Conv2DTranspose(4, 3, 3, 2, "SAME"),
        nn.Unfold([2, 3], 2, [1, 0]),
    ],
    "pools": lambda: [
        nn.MaxPool2D(3, 2, 1),
        nn.MaxPool2D(3, 2, ceil_mode=True),
        nn.MaxPool2D(3, 2, "SAME"),
        nn.AvgPool2D(3, 2, 1),
        nn.AvgPool2D(3, 2, 1, exclusive=False),
        nn.AvgPool2D(3, 2, ceil_mode=True),
        last(nn.AvgPool2D(2, data_format="NHWC")),
        *(
            kind(size)
            for kind in (nn.AdaptiveAvgPool2D, nn.AdaptiveMaxPool2D)
            for size in (1, (5, 2), (3, 4), 17)
        ),
        *map(rows, (nn.MaxPool1D(2), nn.AdaptiveAvgPool1D(1), nn.AdaptiveMaxPool1D(3))),
        cubes(nn.MaxPool3D(2)),
    ],
    "norms": lambda: [
        nn.BatchNorm2D(4),
        nn.BatchNorm(4, act="relu"),
        rows(nn.BatchNorm1D(4)),
        last(nn.BatchNorm2D(4, data_format="NHWC")),
        nn.LayerNorm(14),
        nn.LayerNorm([10, 14], weight_attr=False),
        nn.GroupNorm(2, 4),
        nn.InstanceNorm2D(4),
        nn.LocalResponseNorm(3),
        nn.utils.weight_norm(nn.Conv2D(4, 2, 3)),
    ],
    "pads and resizing": lambda: [
        *(nn.Pad2D([1, 2, 3, 0], mode) for mode in ("reflect", "replicate", "circular")),
        nn.Pad2D(1, value=0.5),
        nn.ZeroPad2D([1, 0, 0, 2]),
        lambda x: F.pad(x, [0, 0, 1, 0, 0, 2, 1, 1]),
        nn.Upsample([23, 9]),
        *(
            lambda x, mode=mode, options=options: F.interpolate(x, mode=mode, **options)
            for mode in ("nearest", "bilinear", "bicubic")
            for options in ({"size": [7, 19]}, {"scale_factor": 2}, {"scale_factor": 0.75})
        ),
        nn.UpsamplingBilinear2D(scale_factor=1.5),
        nn.Upsample([13, 5], mode="bilinear", align_mode=1),
        lambda x: F.interpolate(x[:, :, ::2], paddle.shape(x)[2:], mode="bilinear"),
        lambda x: F.grid_sample(x, x[:, :2].transpose([0, 2, 3, 1]).tanh()),
        nn.PixelShuffle(2),
        nn.PixelUnshuffle(2),
        nn.ChannelShuffle(2),
    ],
    "shapes": lambda: [
        lambda x: x.reshape([0, -1, 7]).transpose([0, 2, 1]),
        lambda x: x.flatten(1, 2).unsqueeze([1, -1]).squeeze([1, 2]),
        lambda x: paddle.concat(x.split([1, -1], 1)[::-1], 1),
        lambda x: paddle.stack(x.chunk(2, -1), 2),
        lambda x: x.unbind(1)[2] + x.unstack(1)[0],
        lambda x: x[:, -1, 2:-3, None],
        lambda x: x[:, ::-1, 1::3],
        lambda x: x[:, :, 7:2:-2],
        lambda x: x[:, [2, 0]],
        lambda x: x.flip([2, 3]).roll([2, -3], [2, 3]),
        lambda x: x[:, :1].expand([-1, 3, -1, -1]).tile([2, 1]),
        lambda x: x[:, :1].expand_as(x),
        lambda x: x.index_select(paddle.to_tensor([3, 1]), 2),
        lambda x: x.take_along_axis(x.argmax(1, keepdim=True), 1),
        lambda x: x.tril(1) + x.triu() + paddle.arange(14, dtype="float32") + paddle.eye(10, 14),
        lambda x: x.repeat_interleave(2, 1),
        lambda x: x + paddle.meshgrid(paddle.linspace(-1, 1, 10), paddle.ones([14]))[0],
        lambda x: F.one_hot(x.argmax(1), 4),
        Through(nn.Embedding(4, 3), lambda layer, x: layer(x.argmax(1))),
    ],
    "attention": lambda: [rows(nn.TransformerEncoderLayer(140, 2, 8))],
    "recurrent": lambda: [
        Through(nn.LSTM(14, 3, 2, "bidirect"), lambda layer, x: layer(x[:, 0])[0]),
        Through(nn.LSTM(14, 3), lambda layer, x: layer(x[:, 0])[1][1].transpose([1, 0, 2])),
        Through(nn.GRU(14, 3), lambda layer, x: layer(x[:, 0])[0]),
    ],
    "the batch size": lambda: [BatchSizeUser()],
    "assignment": lambda: [Assigner()],
}


def assert_translates(layer, shape, tolerance=1e-4):
    rng = np.random.default_rng(0)
    batches = [rng.normal(size=(count, *shape)).astype(np.float32) for count in (1, 3)]
    with evaluating(layer):
        expected = [paddle.utils.flatten(layer(paddle.to_tensor(batch))) for batch in batches]
    model = to_onnx(trace(layer, shape), [f"y{at}" for at in range(len(expected[0]))])
    onnx.checker.check_model(model)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for batch, wanted in zip(batches, expected, strict=True):
        for at, found in enumerate(session.run(None, {"x": batch})):
            truth = wanted[at].numpy()
            atol = tolerance * max(np.abs(truth).max(), 1e-20)
            assert (found.shape, found.dtype) == (truth.shape, truth.dtype), f"part {at}"
        np.testing.assert_allclose(found, truth, atol=atol, err_msg=f"part {at}")


@pytest.mark.parametrize("family", FAMILIES)
def test_the_usual_operations_of_a_users_layer(family):
    paddle.seed(0)
    layer = Each(FAMILIES[family]())
    for parameter in layer.parameters():
        parameter.set_value(paddle.uniform(parameter.shape, min=0.1, max=0.5))
    assert_translates(layer, SHAPE)


@pytest.mark.parametrize("name", registry.NETWORKS)
def test_every_built_in_network(name):
    size = (150, 150) if name == "scenes_cnn" else (48, 48)
    assert_translates(build_network(ModelConfig(name=name), 3, size, 0, False), (3, *size))


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * (name in LIKE_A_SMALLER_ONE))
        for name in registry.BACKBONES
    ],
)
def test_every_backbone_with_all_its_taps(name):
    spec = registry.BACKBONES[name]
    size = (2 * spec.patch if spec.patch > 1 else 32,) * 2
    layer = Tapped(View(name, size, spec.taps), untrained_backbone(name, size), (40, 36))
    assert_translates(layer, (3, 40, 36), 1e-3)


@pytest.mark.parametrize(
    "name", ["dinov2_small", pytest.param("siglip2_base", marks=pytest.mark.slow)]
)
def test_a_transformer_as_it_is_fine_tuned(name):
    size = (2 * registry.BACKBONES[name].patch,) * 2
    assert_translates(untrained_backbone(name, size), (3, *size), 1e-3)


@pytest.mark.parametrize(
    "name",
    [
        "shufflenet_v2_x0_25",
        "squeezenet1_1",
        "mobilenet_v3_small",
        *(pytest.param(name, marks=pytest.mark.slow) for name in LARGE_MODELS.split()),
    ],
)
def test_paddle_visions_models(name):
    side = {"inception_v3": 299, "alexnet": 224, "googlenet": 224}.get(name, 64)
    assert_translates(getattr(paddle.vision.models, name)(num_classes=3), (3, side, side), 1e-3)


@pytest.mark.parametrize(
    ("part", "words"),
    [(paddle.lgamma, "ONNX: lgamma. Use --format"), (lambda x: x.roll(1), "roll without an axis")],
)
def test_what_is_not_known_is_named_in_one_line(part, words):
    with pytest.raises(InputError, match=words) as caught:
        to_onnx(trace(Each([part]), SHAPE), ["y"])
    assert "\n" not in str(caught.value)
