"""The rare-animals recipe in PyTorch, at its best: the pictures are decoded once.

usage: plain_torch.py FOLDER NETWORK EPOCHS
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from small_networks import MEAN, STD, build, one_in_eight


def tensors(rows: list[tuple[Path, int]]) -> tuple[torch.Tensor, torch.Tensor]:
    pixels = np.stack(
        [Image.open(path).convert("RGB").resize((64, 64), Image.BILINEAR) for path, _ in rows]
    )
    inputs = torch.tensor((pixels / 255 - MEAN) / STD, dtype=torch.float32)
    return inputs.permute(0, 3, 1, 2).contiguous(), torch.tensor([label for _, label in rows])


torch.manual_seed(0)
training, held_out, classes = one_in_eight(Path(sys.argv[1]))
network = build(torch, sys.argv[2], classes)
optimizer = torch.optim.SGD(network.parameters(), 0.001)
inputs, labels = tensors(training)
for _ in range(int(sys.argv[3])):
    for batch in torch.randperm(len(labels)).split(100):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(inputs[batch]), labels[batch]).backward()
        optimizer.step()
inputs, labels = tensors(held_out)
with torch.no_grad():
    print(
        json.dumps({"accuracy": (network.eval()(inputs).argmax(1) == labels).float().mean().item()})
    )
