"""Which features the default trainer computes: cheap ones first, dearer ones where they pay.

It sees features only through a function, and labels only of the training rows.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import numpy as np

from paddlecls.config import Config
from paddlecls.console import count, notice, warn
from paddlecls.data.splits import spread_sample
from paddlecls.data.stores import RowStore
from paddlecls.hub import DownloadError
from paddlecls.models.probe import View
from paddlecls.parallel import spans
from paddlecls.registry import BACKBONES, backbones_in
from paddlecls.training.selection import Blend, Sample, Store

Size = tuple[int, int]
# For the network's input size, some views and some rows: a store for each tap.
Features = Callable[[Size, Sequence[View], np.ndarray], Sequence[Store]]

_SMALL, _MEDIUM, _LARGE = "mobilenet_v3", "dinov2_small", "siglip2_base"
_PILOT, _SHAPE_PILOT = 500, 240
_SOLVED_LOSS = 0.02
_FEW = 200  # pictures; too few to call a task solved, or to leave any out of the second stage
# The transformer's side, by the number of training pictures up to which it is affordable.
_SIDES = {700: 224, 5000: 168}
_SIDE_BEYOND, _CHEAP_SIDE = 154, 126
_DETAIL_PIXELS = 448**2
_DETAIL_PAYS = 0.8  # its loss, over the loss at the usual size
_DOUBT_LEFT = 0.05  # the share of the first stage's expected errors that gets no second look
_SECOND_SHARE, _SECOND_MOST, _SECOND_OF_A_CLASS = 0.7, 1500, 3


@dataclass
class Choice:
    """One stage of the model: its own views, and the blend on those and any earlier ones."""

    views: list[View]
    blend: Blend
    gate: float = 0.0  # for a second stage, the doubt from which it has a say
    share: float = 1.0  # of the pictures, that it is asked about

    def revised(self, logits: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """Add a second stage's say to the first one's `logits`, with `groups` held out."""
        sample = self.blend.sample
        known = np.isin(rows, sample.rows)
        positions, first = np.searchsorted(sample.rows, rows[known]), logits[known]
        second = self.blend.held_out_logits(positions, groups, first)
        shares = np.clip(sample.task.doubt(sample.task.probabilities(first)) / self.gate - 1, 0, 1)
        revised = logits.copy()
        revised[known] += shares[:, None] * (second - first)
        return revised


@dataclass
class Search:
    """Runs the search. Afterwards `stages` are the model, and `logits` its held-out answers."""

    config: Config
    sample: Sample
    features: Features
    photo_size: Size  # the usual height and width of the pictures
    stages: list[Choice] = field(default_factory=list)
    compared: list[dict[str, Any]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.input_size = self.config.input_size
        self._blends: dict[str, Blend] = {}
        self._shape = self.sample.rows.max() + 1, (len(self.sample.task.classes),), np.float32
        # A threshold must come from the very blend that is saved.
        self._is_nested = not self.config.decision.recall

    def run(self) -> None:
        """Choose."""
        views = self._first_views()
        self.stages = [Choice(views, self._blend(views, self.sample))]
        self.logits = RowStore(*self._shape)
        self.stages[0].blend.fill_out_of_fold(self.logits, self._is_nested)
        if self._wants_second_stage():
            try:
                self._add_second_stage()
            except DownloadError as error:
                _go_without(_LARGE, error)

    def _first_views(self) -> list[View]:
        effort, pictures = self.config.train.effort, len(self.sample.rows)
        if named := backbones_in(self.config.model.name):
            return [self._view(name) for name in named]
        small = self._view(_SMALL)
        may_stop = effort in ("low", "normal") and pictures >= _FEW
        if may_stop and self._is_solved(self._blend([small], self._pilot(_PILOT))):
            return [small]
        side = next((side for most, side in _SIDES.items() if pictures <= most), _SIDE_BEYOND)
        side = {"low": _CHEAP_SIDE, "normal": side}.get(effort, 224)
        medium = self._view("dinov2_base" if effort == "max" else _MEDIUM, side)
        try:
            self.features(self.input_size, [medium], self.sample.rows[:0])
        except DownloadError as error:
            self._blend([small], self._pilot(_PILOT))  # with no weights at all, this stops the run
            _go_without(medium.backbone, error)
            return [small]
        return [medium, small if effort == "low" else self._in_detail(small)]

    def _in_detail(self, small: View) -> View:
        """Try large photos at a larger size and in their own shape, where a small flaw shows."""
        height, width = self.photo_size
        if self.config.data.size or height * width < 0.75 * _DETAIL_PIXELS:
            return small
        scale = min((_DETAIL_PIXELS / (height * width)) ** 0.5, 1024 / max(height, width))
        size = max(224, round(height * scale / 32) * 32), max(224, round(width * scale / 32) * 32)
        detail, pilot = View(_SMALL, size, ("stages", "extremes")), self._pilot(_SHAPE_PILOT)
        usual = self._blend([small], pilot)
        if not len(usual.judged):
            return small
        self.input_size = size
        if self._blend([detail], pilot).loss() < _DETAIL_PAYS * usual.loss():
            return detail
        self.input_size = self.config.input_size
        return small

    def _wants_second_stage(self) -> bool:
        first, effort = self.stages[0], self.config.train.effort
        if self.config.model.name != "auto" or effort == "low" or len(first.views) == 1:
            return False
        if not len(judged := first.blend.judged):
            return False
        task = self.sample.task
        hits = task.hits(first.blend.judged_logits, task.targets(self.sample.truth[judged]))
        return effort != "normal" or int(np.sum(hits < 1)) >= max(2, 0.003 * len(judged))

    def _add_second_stage(self) -> None:
        sample, task, first = self.sample, self.sample.task, self.stages[0]
        chunks = (sample.rows[span] for span in spans(len(sample.rows), 4096))
        doubts = np.concatenate([task.doubt(task.probabilities(self.logits[r])) for r in chunks])
        gate, positions = 1e-6, np.arange(len(doubts))
        if self.config.train.effort == "normal":
            ordered = np.sort(doubts)
            gate = max(
                gate, 0.7 * float(ordered[np.cumsum(ordered) >= _DOUBT_LEFT * doubts.sum()][0])
            )
            positions = self._second_positions(doubts > gate)
        views = [self._view(_LARGE)]
        notice(
            f"Some pictures are still wrong, so {BACKBONES[_LARGE].title} looks at "
            f"{count(len(positions), 'picture')}."
        )
        blend = self._blend(views, sample.take(positions), first)
        second = RowStore(*self._shape)
        blend.fill_out_of_fold(second, self._is_nested)
        shares, gain = np.clip(doubts / gate - 1, 0, 1), 0.0
        asked = np.intersect1d(np.flatnonzero(shares), sample.scorable())
        for at in (asked[span] for span in spans(len(asked), 4096)):
            before, targets = self.logits[sample.rows[at]], task.targets(sample.truth[at])
            after = before + shares[at, None] * (second[sample.rows[at]] - before)
            gain += float(
                np.sum(task.log_losses(before, targets) - task.log_losses(after, targets))
            )
            second.put(sample.rows[at], after)
        if gain > 0:
            for rows in (sample.rows[asked[span]] for span in spans(len(asked), 4096)):
                self.logits.put(rows, second[rows])
            self.stages.append(Choice(views, blend, gate, float(np.mean(shares > 0))))

    def _second_positions(self, is_doubted: np.ndarray) -> np.ndarray:
        """The doubted pictures, and enough easy ones to show what each class usually looks like."""
        labels, chosen = self.sample.labels, is_doubted.copy()
        chosen[spread_sample(labels, _SECOND_OF_A_CLASS * len(self.sample.task.classes))] = True
        wanted = max(_FEW, min(round(_SECOND_SHARE * len(labels)), _SECOND_MOST))
        others = np.random.default_rng(0).permutation(np.flatnonzero(~chosen))
        chosen[others[: max(0, wanted - chosen.sum())]] = True
        return np.flatnonzero(chosen)

    def _blend(self, views: list[View], sample: Sample, first: Choice | None = None) -> Blend:
        """Fit a head for each view, for its last layer alone, and for everything."""
        every = [*(first.views if first else ()), *views]
        key = f"{len(sample.rows)} {every}"  # the pilot may be every picture
        if key in self._blends:
            return self._blends[key]
        ends = dict(zip(every, accumulate(len(view.taps) for view in every), strict=True))
        heads: list[tuple[int, ...]] = [
            (ends[view] - 1,) for view in views if view.taps[-1] == "last"
        ]
        heads += [tuple(range(ends[view] - len(view.taps), ends[view])) for view in views]
        heads = list(dict.fromkeys([*heads, tuple(range(ends[every[-1]]))]))
        stores = self.features(self.input_size, every, sample.rows)
        prior = self.sample.task.prior(self.sample.truth)
        blend = Blend(sample, stores, heads, self.logits if first else None, prior)
        self._blends[key] = blend
        if len(blend.judged):
            self.compared.append(
                {
                    "features": " + ".join(map(str, every)),
                    "pictures": len(sample.rows),
                    "balanced_accuracy": blend.accuracy(),
                    "balanced_loss": blend.loss(),
                }
            )
        return blend

    def _view(self, name: str, side: int = 224) -> View:
        """`side` is for an input of 224 pixels, and grows with `data.size`."""
        spec = BACKBONES[name]
        height, width = (
            max(1, round(each * side / 224 / spec.patch)) * spec.patch
            for each in self.config.input_size
        )
        is_helper = name == _SMALL and self.config.model.name == "auto"
        return View(name, (height, width), spec.taps[:1] if is_helper else spec.taps)

    def _pilot(self, size: int) -> Sample:
        size = max(size, 3 * len(self.sample.task.classes))
        return self.sample.take(spread_sample(self.sample.labels, size))

    @staticmethod
    def _is_solved(blend: Blend) -> bool:
        return len(blend.judged) >= _FEW and blend.loss() < _SOLVED_LOSS


def _go_without(backbone: str, error: DownloadError) -> None:
    warn(f"Training without {BACKBONES[backbone].title}, which might do better: {error}")
