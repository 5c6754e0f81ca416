"""The default trainer: start cheap, and spend more only where the pictures show that it pays."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from paddlecls import registry
from paddlecls.config import Config
from paddlecls.console import notice
from paddlecls.data.imageset import Split
from paddlecls.data.splits import spread_sample
from paddlecls.features.extractor import Features
from paddlecls.models.backbones.pretrained import pretrained_backbone
from paddlecls.models.probe import Probe, Tapped, View
from paddlecls.training.preparing import Prepared
from paddlecls.training.selection import Block, Contest, hold_contest, joined
from paddlecls.training.trained import Trained

Candidate = list[View]  # each with only the taps that the head would use

PATCH = 14
_PILOT = 500
_CHEAP_SIDE = 126
# The side for a closer look, by the number of training pictures up to which it is affordable.
_CLOSER_SIDES = {400: 224, 700: 196, 5000: 168}
_CLOSER_SIDE_BEYOND = 154
_SOLVED_LOSS = 0.02
_FEW = 200  # pictures; too few to call a task solved
# The transformer's last layer knows objects; its middle layers know textures and materials.
_DEPTHS = (("last",), ("layer8", "last"), ("layer4", "layer8", "last"))


class ProbeTrainer:
    """Chooses features, and fits the head to every training picture."""

    def __init__(self, data: Prepared, config: Config) -> None:
        self.data, self.config = data, config
        self.training = data.images.where(Split.TRAIN)
        self._layers: dict[View, Tapped] = {}
        self._features: dict[View, Features] = {}
        self._contests: dict[str, Contest] = {}
        self._compared: dict[str, dict[str, object]] = {}

    def train(self) -> Trained:
        """Return the best candidate as a network."""
        candidates = self._shortlist()
        contest = self._contest(self.training, candidates)
        option = contest.best()
        views = candidates[option.candidate]
        description = " + ".join(map(str, views))
        notice(f"Chose {description}, from {len(self._compared)} tried by cross-validation.")

        blocks = self._blocks(views, self.training)
        for view in views:
            self._features[_whole(view)].fill(np.arange(len(self.data.images)))
        weight, bias = (each * option.sharpness for each in option.ridge.solve(option.penalty))
        classes = len(self.data.images.classes)
        out_of_fold = contest.out_of_fold_logits(classes)

        def outputs(rows: np.ndarray) -> list[np.ndarray]:
            logits = joined(blocks, rows) @ weight + bias
            trained = self.data.images.splits[rows] == Split.TRAIN
            logits[trained] = out_of_fold[np.searchsorted(self.training, rows[trained])]
            return [logits, np.hstack([block.as_it_came(rows) for block in blocks])]

        widths = [len(block.mean) for block in blocks]
        network = Probe(
            [self._layers[_whole(view)].narrowed(view.taps) for view in views], widths, classes
        )
        for layer, block in zip(network.standardise, blocks, strict=True):
            layer.mean.set_value(block.mean)
            layer.scale.set_value(block.scale)
        network.head.weight.set_value(weight)
        network.head.bias.set_value(bias)
        scorable = self.training[self.data.scorable[self.data.images.labels[self.training]]]
        honest = np.union1d(scorable, self.data.images.where(Split.VALIDATION))
        architecture = {"kind": "probe", "views": views, "widths": widths}
        compared = [{**row, "chosen": name == description} for name, row in self._compared.items()]
        return Trained(
            network, description, architecture, outputs, 1.0, honest, candidates=compared
        )

    def _shortlist(self) -> list[Candidate]:
        """Decide, on a pilot sample, which backbones and sizes are worth running on everything."""
        effort, size = self.config.train.effort, self.config.input_size
        if named := registry.backbones_in(self.config.model.name):
            views = [_whole(View(name, size, ())) for name in named]
            deep = [
                view._replace(taps=("stages",)) if "stages" in view.taps else view for view in views
            ]
            return [[view._replace(taps=("last",)) for view in views], deep]
        cnn = View("mobilenet_v3", size, ("stages",))
        # With few pictures the closest look costs less than finding out whether it is needed.
        if effort in ("high", "max") or (effort == "normal" and len(self.training) < _FEW):
            return self._transformer_candidates(
                "dinov2_base" if effort == "max" else "dinov2_small", 224, cnn
            )

        labels = self.data.images.labels[self.training]
        pilot = self.training[spread_sample(labels, max(_PILOT, 3 * len(self.data.images.classes)))]
        if self._is_solved(self._contest(pilot, [[cnn]])):
            return [[cnn]]
        cheap = self._transformer_candidates("dinov2_small", _CHEAP_SIDE, cnn)
        contest = self._contest(pilot, cheap)
        wants_textures = cheap[contest.best().candidate][0].taps != ("last",)
        if effort == "low" or wants_textures or self._is_solved(contest):
            return cheap
        side = next(
            (side for most, side in _CLOSER_SIDES.items() if len(self.training) <= most),
            _CLOSER_SIDE_BEYOND,
        )
        notice(
            "These classes differ by their objects, where more pixels pay: taking a closer look."
        )
        return self._transformer_candidates("dinov2_small", side, cnn)

    def _transformer_candidates(self, name: str, side: int, cnn: View) -> list[Candidate]:
        """`side` is for an input of 224 pixels, and grows with it."""
        height, width = (
            max(1, round(each * side / 224 / PATCH)) * PATCH for each in self.config.input_size
        )
        views = [View(name, (height, width), taps) for taps in _DEPTHS]
        return [[views[0]], *([view, cnn] for view in views)]

    def _is_solved(self, contest: Contest) -> bool:
        return len(contest.judged) >= _FEW and contest.loss(contest.best()) < _SOLVED_LOSS

    def _contest(self, rows: np.ndarray, candidates: Sequence[Candidate]) -> Contest:
        key = f"{len(rows)} {candidates}"  # the pilot may be every picture
        if key not in self._contests:
            contest = self._contests[key] = hold_contest(
                self.data, rows, [self._blocks(each, rows) for each in candidates]
            )
            for number, views in enumerate(candidates):
                name, best = " + ".join(map(str, views)), contest.best(number)
                self._compared[name] = {
                    "features": name,
                    "pictures": len(rows),
                    "balanced_accuracy": contest.accuracy(best),
                    "balanced_loss": contest.loss(best),
                }
        return self._contests[key]

    def _blocks(self, views: Candidate, rows: np.ndarray) -> list[Block]:
        sample = np.sort(np.random.default_rng(0).permutation(rows)[:5000])
        blocks = []
        for view in views:
            whole = _whole(view)
            if whole not in self._features:
                file = Path(self.config.model.weights) if self.config.model.weights else None
                backbone = pretrained_backbone(view.backbone, view.size, file)
                self._layers[whole] = Tapped(whole, backbone, self.config.input_size)
                self._features[whole] = Features(
                    self.data, self._layers[whole], str(whole), self.config.train
                )
            self._features[whole].fill(rows)
            blocks += [
                Block(self._features[whole].blocks[whole.taps.index(tap)], sample)
                for tap in view.taps
            ]
        return blocks


def _whole(view: View) -> View:
    """Return the view with every tap that any candidate takes: they all come from one pass."""
    return view._replace(
        taps=_DEPTHS[-1] if view.backbone.startswith("dinov2") else ("stages", "last")
    )
