"""Gradient training in PyTorch, at its best: the pictures are decoded once.

usage: plain_torch.py FOLDER NETWORK EPOCHS SIZE BATCH sgd|adam SMALLEST_CROP
A smallest crop of 1 switches off both the crops and the flips.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from small_networks import MEAN, STD, build, one_in_eight
from torch import nn

folder, name, epochs, size, batch_size, optimizer_name, crop = sys.argv[1:]
side, augments = int(size), float(crop) < 1


def decoded(rows: list[tuple[Path, int]]) -> tuple[list[Image.Image], torch.Tensor]:
    pictures = [
        Image.open(path).convert("RGB").resize((side, side), Image.BILINEAR) for path, _ in rows
    ]
    return pictures, torch.tensor([label for _, label in rows])


def normalised(pictures: list[Image.Image]) -> torch.Tensor:
    pixels = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2).contiguous() / 255
    return (pixels - torch.tensor(MEAN)[:, None, None]) / torch.tensor(STD)[:, None, None]


def network_named(classes: int) -> nn.Module:
    if name == "resnet18":
        from torchvision.models import resnet18

        return resnet18(num_classes=classes)
    if name != "cifar_cnn":
        return build(torch, name, classes)
    return nn.Sequential(
        *(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(64, 64, 3), nn.ReLU(), nn.Flatten()),
        *(nn.Linear(1024, 64), nn.ReLU(), nn.Linear(64, classes)),
    )


torch.manual_seed(0)
training, held_out, classes = one_in_eight(Path(folder))
network = network_named(classes)
kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer_name]
optimizer = kind(network.parameters(), 0.001)
pictures, labels = decoded(training)
if augments:
    from torchvision import transforms

    change = transforms.Compose(
        [transforms.RandomResizedCrop(side, (float(crop), 1)), transforms.RandomHorizontalFlip()]
    )
else:
    inputs = normalised(pictures)
for _ in range(int(epochs)):
    for batch in torch.randperm(len(labels)).split(int(batch_size)):
        x = (
            normalised([change(pictures[at]) for at in batch.tolist()])
            if augments
            else inputs[batch]
        )
        optimizer.zero_grad()
        nn.functional.cross_entropy(network(x), labels[batch]).backward()
        optimizer.step()
pictures, labels = decoded(held_out)
with torch.no_grad():
    guesses = torch.cat([network.eval()(x).argmax(1) for x in normalised(pictures).split(100)])
print(json.dumps({"accuracy": (guesses == labels).float().mean().item()}))
