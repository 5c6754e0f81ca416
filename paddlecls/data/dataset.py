"""The tutorial's Dataset."""

import os
from pathlib import Path

import numpy as np

from paddlecls.config import DataConfig
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.readers.lists import listed_classes, read_lists, write_lists
from paddlecls.data.readers.paths import PathResolver
from paddlecls.data.readers.sources import read_source
from paddlecls.data.scan import name_unreadable, scan
from paddlecls.data.splits import hold_out
from paddlecls.data.stores import PixelStore
from paddlecls.data.transforms import Preprocess
from paddlecls.runtime import start_paddle

start_paddle()
import paddle


class ImageListDataset(paddle.io.Dataset):
    """The pictures of a list file, as normalised arrays with their labels.

    Each picture is decoded once, here, so that a broken one is named and left out before
    a DataLoader can hang on it.

        train_list, eval_list = ImageListDataset.build_lists("animals.zip", "lists")
        loader = paddle.io.DataLoader(ImageListDataset(train_list), batch_size=100, shuffle=True)
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | ImageSet,
        input_size: int | tuple[int, int] = 64,
        pixels: PixelStore | None = None,
    ) -> None:
        """Read a list file, or serve an ImageSet whose `pixels` are already at hand."""
        super().__init__()
        images = source if isinstance(source, ImageSet) else _read_list(Path(source))
        if pixels is None:
            size = (input_size, input_size) if isinstance(input_size, int) else input_size
            pixels = PixelStore(Preprocess(size), len(images))
            images = _readable(images, [pixels])
        self.images = images
        self.classes = images.classes
        self.preprocess = pixels.preprocess
        self._pixels = pixels

    @staticmethod
    def build_lists(
        source: str | os.PathLike[str], folder: str | os.PathLike[str], seed: int = 0
    ) -> tuple[Path, Path]:
        """Write train.txt, eval.txt and readme.json by the 1-in-8 split; return the two lists."""
        images = _readable(read_source(DataConfig(), source), [])
        if not images.is_split:
            images = hold_out(images, np.arange(len(images)), "tutorial", seed)
        Path(folder).mkdir(parents=True, exist_ok=True)
        write_lists(images, Path(folder), seed)
        return Path(folder, "train.txt"), Path(folder, "eval.txt")

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.int64]:
        rows = np.array([index])
        return self.inputs(rows)[0], np.int64(self.images.labels[index])

    def pixels(self, rows: np.ndarray) -> np.ndarray:
        """Return a batch of resized pictures as bytes."""
        return self._pixels.get([self.images.pictures[row] for row in rows])

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """Return a batch ready for a network."""
        return self.preprocess.normalise(self.pixels(rows))


def _read_list(path: Path) -> ImageSet:
    resolver = PathResolver(path.absolute().parent, None)
    images = read_lists(resolver, {path.name: Split.TRAIN})
    # A list that lacks a class must keep the numbers written in it.
    return images.with_classes(listed_classes(resolver, images), "the listed classes")


def _readable(images: ImageSet, stores: list[PixelStore]) -> ImageSet:
    seen = scan(images, stores)
    name_unreadable(seen.unreadable, len(seen.images))
    return seen.images
