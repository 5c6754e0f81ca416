"""The rare-animals recipe on stock Paddle: a DataLoader that decodes every picture every epoch.

usage: plain_paddle.py FOLDER NETWORK EPOCHS. It must not import paddlecls, which tunes the process.
"""

import json
import sys
from pathlib import Path

import numpy as np
import paddle
from paddle.vision import transforms
from PIL import Image
from small_networks import MEAN, STD, build, one_in_eight

PREPARE = transforms.Compose(
    [transforms.Resize((64, 64)), transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
)


class Photos(paddle.io.Dataset):
    def __init__(self, rows: list[tuple[Path, int]]) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, at: int) -> tuple[paddle.Tensor, np.int64]:
        path, label = self.rows[at]
        return PREPARE(Image.open(path).convert("RGB")), np.int64(label)


paddle.seed(0)
np.random.seed(0)
training, held_out, classes = one_in_eight(Path(sys.argv[1]))
network = build(paddle, sys.argv[2], classes)
optimizer = paddle.optimizer.SGD(0.001, parameters=network.parameters())
batches = paddle.io.DataLoader(Photos(training), batch_size=100, shuffle=True, num_workers=1)
for _ in range(int(sys.argv[3])):
    for inputs, labels in batches:
        paddle.nn.functional.cross_entropy(network(inputs), labels).backward()
        optimizer.step()
        optimizer.clear_grad()
network.eval()
with paddle.no_grad():
    loader = paddle.io.DataLoader(Photos(held_out), batch_size=100)
    right = sum((network(inputs).argmax(1) == labels).sum().item() for inputs, labels in loader)
print(json.dumps({"accuracy": right / len(held_out)}))
