"""CIFAR-10 and Fashion-MNIST: downloaded by name, or read from their own files."""

import gzip
import io
from functools import partial
from pathlib import Path

import numpy as np

from paddlecls.console import notice, progress
from paddlecls.data.decoding import Picture
from paddlecls.data.imageset import ImageSet, Row, Split
from paddlecls.data.readers.trees import Tree
from paddlecls.errors import InputError
from paddlecls.files import cache_folder, download
from paddlecls.pickles import unpickle_arrays

HOST = "https://dataset.bj.bcebos.com"  # the copies that paddle.vision.datasets uses
_CIFAR_ARCHIVE = "cifar-10-python.tar.gz"
DOWNLOADS = {
    "cifar10": {f"cifar/{_CIFAR_ARCHIVE}": "c58f30108f718f92721af3b95e74349a"},
    "fashion-mnist": {
        "fashion_mnist/train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "fashion_mnist/train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "fashion_mnist/t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "fashion_mnist/t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    },
}
DEBIAN_FASHION = Path("/usr/share/datasets/fashion-mnist")
_CIFAR_CLASSES = [
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
]
_FASHION_CLASSES = [
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
]
_CIFAR_BATCHES = {**{f"data_batch_{n}": Split.TRAIN for n in range(1, 6)}, "test_batch": Split.TEST}

_Batch = tuple[str, Split, np.ndarray, np.ndarray]


def fetch_published(name: str, may_download: bool) -> Path:
    """Return where a named set's files are, downloading those that are missing."""
    if name == "fashion-mnist" and DEBIAN_FASHION.is_dir():
        return DEBIAN_FASHION
    folder = cache_folder("datasets") / name
    for address, md5 in DOWNLOADS[name].items():
        path = folder / address.rpartition("/")[2]
        if path.exists():
            continue
        if not may_download:
            raise InputError(
                f"{name} is not on this machine yet. Train on it once, or give its files."
            )
        notice(f"Downloading {HOST}/{address}, this once.")
        folder.mkdir(exist_ok=True)
        try:
            download(f"{HOST}/{address}", path, md5, progress)
        except OSError as error:
            raise InputError(
                f"{HOST}/{address} could not be downloaded ({error}). "
                "Fetch the set's files another way and give their folder as the source."
            ) from error
    return folder / _CIFAR_ARCHIVE if name == "cifar10" else folder


def read_published(tree: Tree) -> ImageSet | None:
    """Read the tree if it holds CIFAR-10's batches or Fashion-MNIST's IDX files."""
    files = {file.removesuffix(".gz").removesuffix(".bin"): file for file in tree.files[:100]}
    try:
        if "data_batch_1" in files or "test_batch" in files:
            form, classes, batches = "CIFAR-10's batches", _CIFAR_CLASSES, _cifar(tree, files)
        elif "train-images-idx3-ubyte" in files:
            form, classes, batches = "Fashion-MNIST's files", _FASHION_CLASSES, _idx(tree, files)
            if batches[0][3][:4].tolist() != [9, 0, 0, 3]:  # MNIST and others share the file names
                form, classes = "IDX files", [str(label) for label in range(256)]
        else:
            return None
        rows = [
            Row(
                Picture(f"{tree.root / file}#{at}", partial(pixels.__getitem__, at)),
                classes[label],
                part,
            )
            for file, part, pixels, labels in batches
            for at, label in zip(range(len(pixels)), labels, strict=True)
        ]
    except Exception as error:  # damaged pickles and gzip streams raise nearly anything
        raise InputError(
            f"The data files in {tree.root} are damaged or incomplete ({error!r}). "
            "Fetch them again."
        ) from error
    return ImageSet.of(str(tree.root), form, rows, classes)


def _cifar(tree: Tree, files: dict[str, str]) -> list[_Batch]:
    batches = []
    for name, part in _CIFAR_BATCHES.items():
        data = tree.read(files[name])
        if files[name].endswith(".bin"):
            records = np.frombuffer(data, np.uint8).reshape(-1, 1 + 3 * 32 * 32)
            planes, labels = records[:, 1:], records[:, 0]
        else:
            batch = unpickle_arrays(io.BytesIO(data))
            batch = {k.decode() if isinstance(k, bytes) else k: v for k, v in batch.items()}
            planes, labels = batch["data"], np.array(batch["labels"])
        batches.append((name, part, planes.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), labels))
    return batches


def _idx(tree: Tree, files: dict[str, str]) -> list[_Batch]:
    def array(name: str) -> np.ndarray:
        data = tree.read(files[name])
        data = gzip.decompress(data) if files[name].endswith(".gz") else data
        shape = np.frombuffer(data, ">u4", count=data[3], offset=4)
        return np.frombuffer(data, np.uint8, offset=4 + shape.nbytes).reshape(shape)

    return [
        (name, part, array(f"{name}-images-idx3-ubyte"), array(f"{name}-labels-idx1-ubyte"))
        for name, part in (("train", Split.TRAIN), ("t10k", Split.TEST))
    ]
