"""Record what the backbones' sources compute. Needs torch, timm and transformers."""

import json
from pathlib import Path

import numpy as np
import timm
import torch
import transformers

SOURCES = {
    "resnet18 64": "resnet18.a1_in1k",
    "resnet34 64": "resnet34.tv_in1k",
    "resnet50 64": "resnet50.tv_in1k",
    "vgg16 64": "vgg16.tv_in1k",
    "mobilenet_v3 224": "mobilenetv3_large_100.ra_in1k",
    "dinov2_small 126": "vit_small_patch14_dinov2.lvd142m",
    "dinov2_small 224": "vit_small_patch14_dinov2.lvd142m",
    # At their own sizes: transformers resizes position embeddings without antialiasing.
    "siglip2_base 224": "google/siglip2-base-patch16-224",
    "dinov2_base 518": "facebook/dinov2-base",
}


@torch.no_grad()
def outputs(source, side):
    x = torch.tensor(
        np.sin(np.arange(3 * side**2) / 97).astype(np.float32).reshape(1, 3, side, side)
    )
    if source.startswith("google"):
        return transformers.SiglipVisionModel.from_pretrained(source).eval()(x).pooler_output[0]
    if source.startswith("facebook"):
        return transformers.AutoModel.from_pretrained(source).eval()(x).pooler_output[0]
    if source.startswith("vit"):
        return timm.create_model(source, pretrained=True, img_size=side).eval()(x)[0]
    return timm.create_model(source, pretrained=True).eval().forward_features(x).mean((2, 3))[0]


found = {name: outputs(source, int(name.split()[1])).tolist() for name, source in SOURCES.items()}
lines = [
    f'"{name}": {json.dumps([round(v, 6) for v in values[:: len(values) // 32]])}'
    for name, values in found.items()
]
Path(__file__).with_name("reference_outputs.json").write_text(
    "{\n" + ",\n".join(lines) + "\n}\n", encoding="utf-8"
)
