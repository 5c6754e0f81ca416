"""An expert's script: frozen features at 224 px, then logistic regression.

usage: expert.py train|predict FOLDER HEAD_FILE [careful]
The quick expert uses timm's DINOv2-S, and the careful one SigLIP 2's picture tower.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from small_networks import MEAN, STD
from torchvision import transforms

command, folder, head_file, *careful = sys.argv[1:]
paths = sorted(Path(folder).glob("*/*"))
labels = np.array([path.parent.name for path in paths])
if careful:
    from transformers import SiglipVisionModel

    tower = SiglipVisionModel.from_pretrained("google/siglip2-base-patch16-224").eval()
    backbone, scaling = lambda x: tower(x).pooler_output, transforms.Normalize(0.5, 0.5)
else:
    import timm

    name = "vit_small_patch14_dinov2.lvd142m"
    backbone = timm.create_model(name, pretrained=True, img_size=224).eval()
    scaling = transforms.Normalize(MEAN, STD)
prepare = transforms.Compose([transforms.Resize((224, 224)), transforms.ToTensor(), scaling])
chunks = []
with torch.inference_mode():
    for start in range(0, len(paths), 8):
        pictures = [prepare(Image.open(path).convert("RGB")) for path in paths[start : start + 8]]
        chunks.append(backbone(torch.stack(pictures)).numpy())
features = np.concatenate(chunks)

if command == "train":
    from sklearn.linear_model import LogisticRegression

    head = LogisticRegression(max_iter=1000).fit(features, labels)
    np.savez(head_file, weight=head.coef_, bias=head.intercept_, classes=head.classes_)
else:
    head = np.load(head_file)
    scores = features @ head["weight"].T + head["bias"]
    guesses = head["classes"][
        scores.argmax(1) if scores.shape[1] > 1 else (scores[:, 0] > 0).astype(int)
    ]
    print(json.dumps({"errors": int((guesses != labels).sum())}))
