"""The expert's network as ONNX.

usage: timm_export.py FILE
"""

import sys

import timm
import torch

backbone = timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True, img_size=224)
torch.onnx.export(
    backbone.eval(),
    (torch.zeros(1, 3, 224, 224),),
    sys.argv[1],
    input_names=["x"],
    dynamic_axes={"x": {0: "pictures"}},
    dynamo=False,  # the faster of its two exporters
)
