"""The rare-animals networks and split, for either stock framework."""

from pathlib import Path
from typing import Any

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
_WIDTHS = {"my_cnn": 12_000, "multi_scale_fusion": 18_272, "dense_cnn": 446_520}


def one_in_eight(folder: Path) -> tuple[list[tuple[Path, int]], list[tuple[Path, int]], int]:
    """Return the training rows, the evaluation rows and the number of classes."""
    training, held_out = [], []
    classes = sorted(path for path in folder.iterdir() if path.is_dir())
    for label, class_folder in enumerate(classes):
        for number, path in enumerate(sorted(class_folder.iterdir())):
            (training if number % 8 else held_out).append((path, label))
    return training, held_out, len(classes)


def build(framework: Any, name: str, classes: int) -> Any:
    """Build a network from the `paddle` or the `torch` module's own layers."""
    nn = framework.nn
    base, suffix = (nn.Layer, "2D") if framework.__name__ == "paddle" else (nn.Module, "2d")
    conv, norm, pool, drop = (
        getattr(nn, kind + suffix) for kind in ("Conv", "BatchNorm", "MaxPool", "Dropout")
    )
    dense = name == "dense_cnn"

    def block(inputs: int, outputs: int, kernel: int, end: Any) -> Any:
        return nn.Sequential(conv(inputs, outputs, kernel), norm(outputs), nn.ReLU(), end)

    class Network(base):
        def __init__(self) -> None:
            super().__init__()
            self.first = block(3, 6, 5, pool(2))
            self.second = block(6 + 3 * dense, 16, 5, pool(2))
            self.third = block(16 + 9 * dense, 120, 4, drop(0.2))
            self.up = nn.Upsample((64, 64))
            if name == "multi_scale_fusion":
                self.branch = nn.Sequential(block(3, 16, 3, pool(2)), block(16, 32, 3, pool(2)))
            self.head = nn.Sequential(
                nn.Linear(_WIDTHS[name], 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, classes)
            )

        def forward(self, x: Any) -> Any:
            seen = x
            for layer in (self.first, self.second):
                seen = framework.concat([seen, self.up(layer(seen))], 1) if dense else layer(seen)
            features = self.third(seen).flatten(1)
            if name == "multi_scale_fusion":
                features = framework.concat([features, self.branch(x).flatten(1)], 1)
            return self.head(features)

    return Network()
