"""Every built-in network and backbone, named once. No Paddle here: recipes read it."""

import importlib
from dataclasses import dataclass, field
from typing import Any

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Published:
    """A file on Hugging Face, pinned to one revision."""

    repository: str
    revision: str
    sha256: str  # of the whole file
    file: str = "model.safetensors"
    prefix: str = ""  # only the arrays whose names start with this are needed
    # Of what weight_parts.part_of makes of those arrays. With it, only they are downloaded.
    part_sha256: str = ""


@dataclass(frozen=True)
class BackboneSpec:
    """All that the rest of the package knows of a backbone."""

    title: str
    builder: str  # "module:Class" under paddlecls.models
    arguments: dict[str, Any] = field(default_factory=dict)
    weights: Published | None = None
    licence: str = ""
    trained_on: str = ""
    taps: tuple[str, ...] = ("stages", "last")  # where features are taken, from early to late
    patch: int = 1  # a transformer's input is a multiple of this, and is fixed when it is built
    mean: tuple[float, ...] = IMAGENET_MEAN
    std: tuple[float, ...] = IMAGENET_STD


_TRANSFORMER_TAPS = ("layer4", "layer8", "last")
_IMAGENET = "ImageNet-1k"

BACKBONES = {
    "siglip2_base": BackboneSpec(
        "SigLIP 2",
        "backbones.siglip:Siglip",
        {"width": 768},
        Published(
            "google/siglip2-base-patch16-224",
            "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
            "612923381c76ec5a9bed335d1c48827e3f2e506ac31b044b63b2031fadee6a0b",
            prefix="vision_model.",
            part_sha256="90606105a4ffa90ac44b99a01272f8cbbe7632ec56a4c7dfe09ae0501682807d",
        ),
        "Apache-2.0",
        "WebLI",
        _TRANSFORMER_TAPS,
        patch=16,
        mean=(0.5, 0.5, 0.5),
        std=(0.5, 0.5, 0.5),
    ),
    "dinov2_small": BackboneSpec(
        "DINOv2-small",
        "backbones.dinov2:Dinov2",
        {"width": 384},
        Published(
            "facebook/dinov2-small",
            "ed25f3a31f01632728cabb09d1542f84ab7b0056",
            "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        ),
        "Apache-2.0",
        "LVD-142M",
        _TRANSFORMER_TAPS,
        patch=14,
    ),
    "dinov2_base": BackboneSpec(
        "DINOv2-base",
        "backbones.dinov2:Dinov2",
        {"width": 768},
        Published(
            "facebook/dinov2-base",
            "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
            "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
        ),
        "Apache-2.0",
        "LVD-142M",
        _TRANSFORMER_TAPS,
        patch=14,
    ),
    "mobilenet_v3": BackboneSpec(
        "MobileNetV3",
        "backbones.convnets:MobileNetV3",
        {},
        Published(
            "timm/mobilenetv3_large_100.ra_in1k",
            "96f46a1c52932f27492dff66c72378eb99b443a7",
            "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
        ),
        "Apache-2.0",
        _IMAGENET,
    ),
    "resnet18": BackboneSpec(
        "ResNet-18",
        "backbones.convnets:ResNet",
        {"depth": 18},
        Published(
            "timm/resnet18.a1_in1k",
            "491b427b45c94c7fb0e78b5474cc919aff584bbf",
            "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        ),
        "Apache-2.0",
        _IMAGENET,
    ),
    "resnet34": BackboneSpec(
        "ResNet-34",
        "backbones.convnets:ResNet",
        {"depth": 34},
        Published(
            "timm/resnet34.tv_in1k",
            "1b7b21cca82ff974d341713f777bf740c2db38c4",
            "0bb82595a564991a9d424708b33f5d843f5aaed7f6c0886ff10849ff97022235",
        ),
        "BSD-3-Clause",
        _IMAGENET,
    ),
    "resnet50": BackboneSpec(
        "ResNet-50",
        "backbones.convnets:ResNet",
        {"depth": 50},
        Published(
            "timm/resnet50.tv_in1k",
            "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
            "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
        ),
        "BSD-3-Clause",
        _IMAGENET,
    ),
    "vgg16": BackboneSpec(
        "VGG-16",
        "backbones.convnets:Vgg",
        {"depth": 16},
        Published(
            "timm/vgg16.tv_in1k",
            "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
            "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
            prefix="features.",  # nine tenths of the file is its classifier
            part_sha256="cabd922aeb0dd6d56f2bed33221aee74b7f1e760ddd105c0e0891606cbab6d0d",
        ),
        "BSD-3-Clause",
        _IMAGENET,
    ),
    "vgg11": BackboneSpec("VGG-11", "backbones.convnets:Vgg", {"depth": 11}),
}
PRETRAINED = {name: spec.weights for name, spec in BACKBONES.items() if spec.weights}
# What `paddlecls train` can need at any effort, and `-c finetune`.
DEFAULT_WEIGHTS = ("mobilenet_v3", "dinov2_small", "siglip2_base", "dinov2_base")

NETWORKS = {
    "my_cnn": "tutorials.animals:MyCNN",
    "multi_scale_fusion": "tutorials.animals:MultiScaleFusion",
    "dense_cnn": "tutorials.animals:DenseCNN",
    "attention_cnn": "tutorials.animals:AttentionCNN",
    "cifar_cnn": "tutorials.classics:CifarCNN",
    "dogs_cats_cnn": "tutorials.classics:DogsCatsCNN",
    "scenes_cnn": "tutorials.classics:ScenesCNN",
    "mlp": "layers:Head",
    "small_resnet": "small_resnet:SmallResNet",
}


def layer_class(builder: str) -> Any:
    """Import the class that a builder names."""
    module, _, name = builder.partition(":")
    return getattr(importlib.import_module(f"paddlecls.models.{module}"), name)


def backbones_in(model_name: str) -> list[str]:
    """Return the backbones that a name such as 'resnet34+vgg16' joins, or none."""
    parts = model_name.split("+")
    return parts if all(part in BACKBONES for part in parts) else []


def is_users_layer(model_name: str) -> bool:
    """Tell whether a name points at the user's own code, as 'nets.py:MyNet' does."""
    return ":" in model_name
