"""Reading the photos in the background, so that labelling can start with the first of them."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from paddlecls import __version__
from paddlecls.console import count, warn
from paddlecls.errors import InputError, some
from paddlecls.files import cache_folder
from paddlecls.labelling.photos import Photos
from paddlecls.labelling.space import Space
from paddlecls.labelling.worker import Worker
from paddlecls.parallel import spans

_AT_ONCE = 32
_GROWTH, _MOST_GROWTH = 2, 2000  # after which the space is made anew


class Reader:
    """Has the worker compute features. `space` is replaced by a larger one as they come.

    Attributes:
        done: How many photos have been read.
        unreadable: Why, for each row that is no whole picture.
    """

    def __init__(
        self, photos: Photos, worker: Worker, backbones: Sequence[str], model: Any
    ) -> None:
        self._photos, self._worker, self._backbones = photos, worker, list(backbones)
        self.space: Space | None = None
        self.unreadable: dict[int, str] = {}
        self._kept = None if model and not isinstance(model, Path) else self._kept_path(model)
        if self._kept:
            self.space, self.unreadable = Space.load(self._kept, photos.keys)
        self.done = len(self.space or ()) + len(self.unreadable)

    def run(self, order: np.ndarray, after_each: Callable[[], object]) -> None:
        """Read the photos in this order, unless an earlier start has."""
        photos, call = self._photos, self._worker.call
        if self.done < len(photos):
            is_as_asked = call("begin", [photos.paths[row] for row in order]) == self._backbones
            known, due = self.done, 0
            unreadable: dict[int, str] = {}
            for span in spans(len(order), _AT_ONCE):
                errors = call("read", span.start, span.stop)
                unreadable |= {int(order[at]): reason for at, reason in errors.items()}
                if span.stop > max(known, due) or span.stop == len(order):
                    due = min(_GROWTH * span.stop, span.stop + _MOST_GROWTH) - 1
                    space = call("space")
                    self.space = space and replace(space, rows=order[space.rows])
                    self.unreadable = dict(unreadable)
                    if self._kept and self.space and is_as_asked:
                        with suppress(InputError, OSError):  # which only costs time next start
                            self.space.save(self._kept, photos.keys, unreadable)
                self.done = max(known, span.stop)
                after_each()
            self._worker.rest()
        if self.unreadable:
            named = (f"{photos.names[row]} ({why})" for row, why in sorted(self.unreadable.items()))
            warn(f"Left out {count(len(self.unreadable), 'unreadable file')}: {some(named)}.")
        if not self.space:
            raise InputError("None of the pictures can be read. Check that they were copied whole.")

    def _kept_path(self, model: Path | None) -> Path:
        version = model and (model.resolve(), model.stat().st_size, model.stat().st_mtime_ns)
        about = f"{__version__} {self._photos.root} {self._backbones} {version}"
        name = hashlib.sha256(os.fsencode(about)).hexdigest()[:24]
        return cache_folder("labelling") / f"{name}.safetensors"
