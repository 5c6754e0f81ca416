"""Small inputs that tests make for themselves."""

import io
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real photos are not here")
HOSTILE_CLASSES = ("<img src=x onerror=alert(1)>", "=1+1", "大熊猫 $x^{$")
SMALL_WEIGHTS = ("mobilenet_v3", "dinov2_small")  # 110 MB: all that an unmarked test may fetch
QUICK = {"model.name": "my_cnn", "data.size": 32, "train.epochs": 2, "train.batch_size": 8}


def photo(seed=0, size=(96, 72), tint=None):
    """A smooth random picture. Pictures of one tint are easy to learn as a class."""
    rng = np.random.default_rng(seed)
    coarse = rng.uniform(0, 255, (6, 8, 3))
    if tint is not None:
        coarse = 0.4 * coarse + 150 * np.eye(3)[tint % 3]
    return Image.fromarray(coarse.astype(np.uint8)).resize(size, Image.Resampling.BICUBIC)


def encoded(image, kind="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def make_files(root, *paths, tint=None):
    """Write a different picture at each relative path."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        image = photo(zlib.crc32(path.encode()), tint=tint)
        (root / path).write_bytes(encoded(image, quality=92))
    return root


def make_classes(root, sizes):
    for tint, (name, size) in enumerate(sizes.items()):
        make_files(root, *(f"{name}/{number:03}.jpg" for number in range(size)), tint=tint)
    return root


def rows(images):
    """A set as sorted (file name, class, side)."""
    triples = zip(images.names, images.labels, images.splits, strict=True)
    return sorted(
        (Path(name).name, images.classes[label], int(part)) for name, label, part in triples
    )


def as_arguments(overrides):
    return [word for key, value in overrides.items() for word in ("-o", f"{key}={value}")]


def python(*arguments, **options):
    """Run a fresh interpreter."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", timeout=240, **options)
