"""The tutorial's Dataset."""

import os
from pathlib import Path

import numpy as np

from paddlecls.config import DataConfig
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.levels import Levels
from paddlecls.data.readers.lists import listed_classes, read_lists, write_lists
from paddlecls.data.readers.paths import PathResolver
from paddlecls.data.readers.sources import read_source
from paddlecls.data.scan import scan
from paddlecls.data.splits import hold_out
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
        source: str | os.PathLike[str],
        input_size: int | tuple[int, int] = 64,
        levels: Levels | None = None,
    ) -> None:
        """Read a list file. For 16-bit pictures, give the training list's `levels`."""
        super().__init__()
        images = _read_list(Path(source))
        size = (input_size, input_size) if isinstance(input_size, int) else input_size
        self._scan = scan(images.pictures, [Preprocess(size)], levels)
        self._scan.name_unreadable()
        self.images = images.take(self._scan.readable)
        self.classes, self.levels = images.classes, self._scan.levels
        self.preprocess = self._scan.preprocess

    @staticmethod
    def build_lists(
        source: str | os.PathLike[str], folder: str | os.PathLike[str], seed: int = 0
    ) -> tuple[Path, Path]:
        """Write train.txt, eval.txt and readme.json by the 1-in-8 split; return the two lists."""
        images = read_source(DataConfig(), source)
        seen = scan(images.pictures)
        seen.name_unreadable()
        images = images.take(seen.readable)
        if not images.is_split:
            images = hold_out(images, np.arange(len(images)), "tutorial", seed)
        Path(folder).mkdir(parents=True, exist_ok=True)
        write_lists(images, Path(folder), seed)
        return Path(folder, "train.txt"), Path(folder, "eval.txt")

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.int64]:
        pixels = self._scan.pixels(np.array([index]))
        return self.preprocess.normalise(pixels)[0], np.int64(self.images.labels[index])


def _read_list(path: Path) -> ImageSet:
    resolver = PathResolver(path.absolute().parent, None)
    images = read_lists(resolver, {path.name: Split.TRAIN})
    # A list that lacks a class must keep the numbers written in it.
    return images.with_classes(listed_classes(resolver, images), "the listed classes")
