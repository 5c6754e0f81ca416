"""From JPEG files to a CSV with timm and a DataLoader.

usage: timm_predict.py NETWORK FOLDER CSV
"""

import csv
import os
import sys
from pathlib import Path

import timm
import torch
from PIL import Image
from small_networks import MEAN, STD
from torchvision import transforms

PREPARE = transforms.Compose(
    [transforms.Resize((224, 224)), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
)


class Files(torch.utils.data.Dataset):
    def __init__(self, folder: str) -> None:
        self.paths = sorted(map(str, Path(folder).rglob("*.jpg")))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, at: int) -> tuple[str, torch.Tensor]:
        return self.paths[at], PREPARE(Image.open(self.paths[at]).convert("RGB"))


if __name__ == "__main__":
    files = Files(sys.argv[2])
    network = (
        timm.create_model(sys.argv[1], pretrained=True).eval().to(memory_format=torch.channels_last)
    )
    loader = torch.utils.data.DataLoader(
        files, batch_size=16, num_workers=os.cpu_count() if len(files) > 1 else 0
    )
    with open(sys.argv[3], "w", encoding="utf-8", newline="") as table, torch.inference_mode():
        for paths, inputs in loader:
            scores, labels = network(inputs.to(memory_format=torch.channels_last)).softmax(1).max(1)
            csv.writer(table).writerows(zip(paths, labels.tolist(), scores.tolist(), strict=True))
