"""The names of the built-in networks, and where pretrained weights come from. No Paddle here."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    """A weights file on Hugging Face, pinned to one revision."""

    repository: str
    revision: str
    sha256: str


PRETRAINED = {
    "dinov2_small": Published(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    ),
    "dinov2_base": Published(
        "facebook/dinov2-base",
        "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
        "d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
    ),
    "mobilenet_v3": Published(
        "timm/mobilenetv3_large_100.ra_in1k",
        "96f46a1c52932f27492dff66c72378eb99b443a7",
        "f425af34cc1cead2b5d6211f789a1f30b94835dc32f9c0fcc5a916e4fd2dde85",
    ),
    "resnet18": Published(
        "timm/resnet18.a1_in1k",
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "resnet34": Published(
        "timm/resnet34.tv_in1k",
        "1b7b21cca82ff974d341713f777bf740c2db38c4",
        "0bb82595a564991a9d424708b33f5d843f5aaed7f6c0886ff10849ff97022235",
    ),
    "resnet50": Published(
        "timm/resnet50.tv_in1k",
        "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
    "vgg16": Published(
        "timm/vgg16.tv_in1k",
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
        "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    ),
}
# What `paddlecls train` can need at any effort, and `-c finetune`.
DEFAULT_WEIGHTS = ("mobilenet_v3", "dinov2_small", "dinov2_base")

BACKBONES = (*PRETRAINED, "vgg11")
NETWORKS = (
    "my_cnn",
    "multi_scale_fusion",
    "dense_cnn",
    "attention_cnn",
    "cifar_cnn",
    "dogs_cats_cnn",
    "scenes_cnn",
    "mlp",
    "small_resnet",
)


def backbones_in(model_name: str) -> list[str]:
    """Return the backbones that a name such as 'resnet34+vgg16' joins, or none."""
    parts = model_name.split("+")
    return parts if all(part in BACKBONES for part in parts) else []


def is_users_layer(model_name: str) -> bool:
    """Tell whether a name points at the user's own code, as 'nets.py:MyNet' does."""
    return ":" in model_name
