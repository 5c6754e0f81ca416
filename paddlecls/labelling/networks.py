"""Everything in labelling that runs a network. It lives in the worker's process."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from os.path import dirname
from typing import TYPE_CHECKING, Any

import numpy as np

from paddlecls.arrays import unit_rows
from paddlecls.console import logger, warn
from paddlecls.data.decoding import Picture
from paddlecls.data.groups import find_bursts, joined
from paddlecls.data.scan import Scan, Scanner
from paddlecls.data.transforms import Preprocess
from paddlecls.errors import PictureError
from paddlecls.hub import DownloadError, weights_file
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.names import PICTURE_TOWER, name_vectors
from paddlecls.labelling.space import TAP_WEIGHTS, Space, cluster, embed
from paddlecls.registry import BACKBONES
from paddlecls.runtime import resolve_device
from paddlecls.tasks import MultiLabelTask

if TYPE_CHECKING:
    from paddlecls.models.probe import View

_SIZE = (224, 224)
_LAST_RESORT = "mobilenet_v3"


class Networks:
    """Reads photos a few at a time, and makes a Space of those read so far."""

    def __init__(self, backbones: Sequence[str], model: Any, device: str) -> None:
        self._backbones, self._given_model, self._device = backbones, model, device

    def describe_model(self) -> tuple[list[str], bool]:
        """Return the starting model's classes, and whether it gives a photo several."""
        return self._model.card.classes, isinstance(self._model.card.task, MultiLabelTask)

    def name_vectors(self, names: list[str]) -> np.ndarray:
        """Return the vectors of names or phrases."""
        return name_vectors(names, self._device)

    def begin(self, paths: list[str]) -> list[str]:
        """Take the photos in the order of reading, and return the backbones at hand."""
        device = resolve_device(self._device)  # before anything imports Paddle

        from paddlecls.features.views import ViewFeatures

        pictures, rows = list(map(Picture, paths)), np.arange(len(paths))
        self._scanner = scanner = Scanner(pictures, [Preprocess(_SIZE)], one_pass=True)
        scanner.facts["taken"] = np.nan
        self._scan = Scan(pictures, rows, scanner.facts, {}, [], scanner.thumbnails, scanner.stores)
        self._features = ViewFeatures(self._scan, device, rows >= 0)
        self._views = self._available_views()
        self._is_read, self._unfamiliar = np.zeros((2, len(paths)), bool)
        width = len(self._model.classes) if self._given_model else 0
        self._model_scores = np.zeros((len(paths), width), np.float32)
        return [view.backbone for view in self._views]

    def read(self, start: int, stop: int) -> dict[int, str]:
        """Compute some photos' features, and say why any of them cannot be read."""
        rows, errors = np.arange(start, stop), self._scanner.errors
        with _without_bars():
            self._scanner.look_at(rows, None)
            good = rows[[row not in errors for row in rows]]
            self._stores = self._features.transform(self._views, good)
        self._is_read[good] = True
        if self._given_model and len(good):
            paths = [self._scan.pictures[row].name for row in good]
            answers = self._model.stream(paths, len(self._model.classes))
            for row, answer in zip(good, answers, strict=True):
                if not isinstance(answer, PictureError):
                    self._model_scores[row, answer.class_ids] = answer.scores
                    self._unfamiliar[row] = answer.unfamiliar
        return {row: errors[row].reason for row in rows.tolist() if row in errors}

    def space(self) -> Space | None:
        """Return the photos that were read, if there are any."""
        if not len(rows := np.flatnonzero(self._is_read)):
            return None
        taps = [(view.backbone, tap) for view in self._views for tap in view.taps]
        weights = [
            weight
            for view in self._views
            for weight in TAP_WEIGHTS.get(view.backbone, [1] * len(view.taps))
        ]
        points, meanings = embed(self._stores, weights, rows), np.zeros((len(rows), 0), np.float32)
        if (PICTURE_TOWER, "last") in taps:
            meanings = unit_rows(self._stores[taps.index((PICTURE_TOWER, "last"))][rows])
        facts, names = self._scan.facts, (picture.name for picture in self._scan.pictures)
        # Two cameras of one make are told apart only by their folders.
        folders = np.unique(list(map(dirname, names)), return_inverse=True)[1]
        bursts = find_bursts(self._scan, np.where(self._is_read, 0, 1), folders)[rows]
        return Space(
            rows,
            points,
            cluster(points),
            joined(bursts, np.unique(facts["digest"][rows], return_inverse=True)[1]),
            facts["taken"][rows],
            meanings,
            self._model_scores[rows],
            self._unfamiliar[rows],
        )

    @cached_property
    def _model(self) -> Classifier:
        given = self._given_model
        return given if isinstance(given, Classifier) else Classifier.load(given, self._device)

    def _available_views(self) -> "list[View]":
        from paddlecls.models.probe import View

        names = []
        for name in self._backbones:
            try:
                weights_file(name)
                names.append(name)
            except DownloadError as error:
                warn(f"Going on without {BACKBONES[name].title}, so guesses are worse. {error}")
        weights_file(_LAST_RESORT if not names else names[0])
        return [View(name, _SIZE, BACKBONES[name].taps) for name in names or [_LAST_RESORT]]


@contextmanager
def _without_bars() -> Iterator[None]:
    """A bar for every few photos would only flicker."""
    level = logger.level
    logger.setLevel(logging.WARNING)
    try:
        yield
    finally:
        logger.setLevel(level)
