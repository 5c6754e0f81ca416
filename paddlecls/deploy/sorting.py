"""Copying pictures into a folder a class."""

import io
import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from paddlecls.console import count, notice, warn
from paddlecls.data.decoding import Picture, decode
from paddlecls.data.readers.trees import walk
from paddlecls.errors import InputError, some
from paddlecls.files import claim, draft_of, numbered, safe_name, short_digest
from paddlecls.inference.classifier import Prediction

_NONE = "none of the labels"
_MARKS = ("unfamiliar", "unsure", _NONE)


class Sorter:
    """Copies pictures under `destination`, whole or not at all, and replaces nothing."""

    def __init__(self, destination: Path, classes: Iterable[str]) -> None:
        try:
            destination.mkdir(parents=True, exist_ok=True)
            with draft_of(destination / "trial") as trial:
                trial.touch()
        except OSError as error:
            cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise InputError(
                f"Pictures cannot be sorted into {destination}: {cause}. Name another folder."
            ) from error
        self._earlier = defaultdict(list)
        for file in walk(destination):
            self._earlier[file.rpartition("/")[2]].append(destination / file)
        self._stale: list[Path] = []
        self._destination, self._names = destination, folder_names(classes, _MARKS)
        for label, name in self._names.items():
            folder = destination / name
            if os.path.lexists(folder) and not os.path.isdir(folder):
                raise InputError(
                    f"{folder} is in the way of that class's folder. "
                    "Move it, or sort into another folder."
                )
            if name != label:
                notice(f"The folder of the class '{label}' is {folder}.")

    def sort(self, picture: Picture, prediction: Prediction) -> None:
        """Copy into the folder of each class that applies; under 'unfamiliar' or 'unsure' if so."""
        mark = "unfamiliar" if prediction.unfamiliar else "unsure" if prediction.unsure else ""
        names = [self._names[each] for each in prediction.applying] or [_NONE]
        # An unfamiliar picture is of no class that the model knows, so its guess is no folder.
        folders = {self._destination / mark / ("" if prediction.unfamiliar else n) for n in names}
        for folder in folders:
            self._copy(picture, folder)
        namesakes = self._earlier.get(safe_name(Path(picture.name).name), ())
        elsewhere = (path for path in namesakes if path.parent not in folders)
        self._stale += [path for path in elsewhere if path.read_bytes() == picture.read()]

    def tell_stale(self) -> None:
        """Name the copies that an earlier sorting left in other folders."""
        if self._stale:
            warn(
                f"{count(len(self._stale), 'picture')} from an earlier sorting also lie in other "
                f"folders than now: {some(self._stale)}. Remove those, or sort into a new folder."
            )

    def _copy(self, picture: Picture, folder: Path) -> None:
        """Copy under a free name, unless the same picture is already there."""
        content, name = picture.read(), Path(picture.name).name
        if not isinstance(content, bytes):  # from a data file such as CIFAR-10's
            buffer = io.BytesIO()
            decode(content, picture.name).image.save(buffer, "PNG")
            content, name = buffer.getvalue(), f"{name}.png"
        wanted = folder / safe_name(name)
        wanted.parent.mkdir(parents=True, exist_ok=True)
        # A digest, not a count, tells namesakes apart, so that a million called 1.jpg stay quick.
        renamed = wanted.with_stem(f"{wanted.stem}-{short_digest(content)}")
        for path in chain([wanted], numbered(renamed, keep_suffix=True)):
            if not os.path.lexists(path):
                with draft_of(path) as draft:
                    draft.write_bytes(content)
                    if claim(draft, path):
                        return
            if os.path.isfile(path) and path.read_bytes() == content:
                return


def folder_names(classes: Iterable[str], reserved: Iterable[str] = ()) -> dict[str, str]:
    """Give each class a folder of its own, also where letter case or Unicode form is ignored."""
    names, taken = {}, set(map(_folded, reserved))
    for label in sorted(classes, key=lambda label: (safe_name(label) != label, label)):
        name = safe_name(label)
        while _folded(name) in taken:
            name = safe_name(f"{name}-{short_digest(label)}")
        taken.add(_folded(name))
        names[label] = name
    return names


def _folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).upper().casefold()
