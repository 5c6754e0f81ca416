"""The default trainer: closed-form heads on frozen pretrained features."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from paddlecls.arrays import prefixed, unit_rows
from paddlecls.config import Config
from paddlecls.console import notice
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.stores import RowStore
from paddlecls.evaluation.proportions import Proportion
from paddlecls.features.views import ViewFeatures
from paddlecls.inference.graphs import run_layer
from paddlecls.inference.stages import probe_outputs
from paddlecls.models.probe import Probe, View, Views
from paddlecls.models.weights import fill
from paddlecls.runtime import using_paddle
from paddlecls.training.look_alikes import scene_groups
from paddlecls.training.search import Search, Size
from paddlecls.training.selection import Sample
from paddlecls.training.trainer import Monitor, Trainer

_MOST_RETRIED = 1500  # pictures that are scored again, with their look-alikes held out
_EARLY_TAPS = ("stages", "layer4")  # they see light, background and texture more than the class


class ProbeTrainer(Trainer):
    """Chooses features by cross-validation, and fits the heads to every training picture."""

    most_references = 2000
    _reads_pixels_once = True

    def __init__(self, config: Config, in_a_series: bool = False) -> None:
        """A fit `in_a_series` shares its backbones with the next, and does not time its model."""
        super().__init__(config)
        self._in_a_series = in_a_series
        self._features: dict[Size, ViewFeatures] = {}

    def _validation_share(self, images: ImageSet) -> float | str | None:
        return None if self.config.data.split == "auto" else self.config.data.split

    def _train(self, monitor: Monitor) -> None:
        images, facts = self.data.images, self.data.scan.facts
        rows = images.where(Split.TRAIN)
        sample = Sample(
            self.task,
            rows,
            images.labels[rows],
            self.data.groups[rows],
            None if images.matrix is None else images.matrix[rows],
        )
        usual = int(np.median(facts["height"][rows])), int(np.median(facts["width"][rows]))
        self._scans = {self.config.input_size: self.data.scan}
        self._search = search = Search(self.config, sample, self._transform, usual)
        search.run()
        self.data = replace(self.data, scan=self._scans[search.input_size])
        self._chosen = self._features[search.input_size]
        for features in self._features.values():
            features.release()
        self._assemble()
        self.held_out = np.union1d(rows[sample.scorable()], images.where(Split.VALIDATION))
        views = [view for stage in search.stages for view in stage.views]
        chosen = {
            "features": " + ".join(map(str, views)),
            "pictures": len(search.stages[-1].blend.sample.rows),
        }
        self.candidates = [
            {**row, "chosen": chosen.items() <= row.items()} for row in search.compared
        ]
        if len(self.task.calibration_groups()) > 1:  # the blend's factors hold for all alike
            self._calibrate()
        if not self._in_a_series:
            notice(f"Chose {self.description}. {self._time_a_picture()}")
        monitor.begin()

    def _transform(self, size: Size, views: Sequence[View], rows: np.ndarray) -> list[RowStore]:
        config = self.config
        if size not in self._features:
            scan = self._scans.setdefault(size, self.data.scan.resized(size))
            # Held-out pictures, and any that set a threshold, get the saved model's own arithmetic.
            may_round = (self.data.images.splits == Split.TRAIN) & (
                config.train.precision == "auto" and not config.decision.recall
            )
            self._features[size] = ViewFeatures(
                scan, self.device, may_round, config.model.weights, self._in_a_series
            )
        return self._features[size].transform(views, rows)

    def _assemble(self) -> None:
        first, *later = self._search.stages
        shape, weights = first.blend.as_stage()
        self.architecture = {"kind": "probe", "views": [v._asdict() for v in first.views], **shape}
        if self.config.model.weights:  # its features are not the published backbone's
            self.architecture["weights"] = Path(self.config.model.weights).name
        self.description = " and ".join(map(str, first.views))
        with using_paddle(self.device):
            self.network = Probe(list(map(self._chosen.layer, first.views)), shape, self.task)
            for second in later:
                shape, more = second.blend.as_stage()
                shape |= {"views": [view._asdict() for view in second.views], "gate": second.gate}
                self.architecture["second"] = shape
                self.network.add_second(list(map(self._chosen.layer, second.views)), shape)
                weights |= prefixed("second.", more)
                self.description += f", then {second.views[0]}"
                if second.share < 0.995:
                    self.description += f" for the hardest {second.share:.0%} of pictures"
            fill(self.network, weights, "The heads", only_these=True)

    def _outputs(self, rows: np.ndarray) -> list[np.ndarray]:
        is_trained = self.data.images.splits[rows] == Split.TRAIN
        logits, others = (
            np.empty((len(rows), len(self.task.classes)), np.float32),
            rows[~is_trained],
        )
        logits[is_trained] = self._search.logits[rows[is_trained]]

        def features(views: Views, positions: np.ndarray) -> list[np.ndarray]:
            return self._chosen.of_layers(views, others[positions])

        if len(others):
            logits[~is_trained] = probe_outputs(self.network, features, len(others), self.device)[0]
        return [
            logits,
            np.hstack(list(map(unit_rows, self._chosen.of_layers(self.network.views, rows)))),
        ]

    def _other_scenes(self) -> Proportion | None:
        if not self.config.data.keep_together:
            return None
        first, *later = self._search.stages
        sample, taps = first.blend.sample, [tap for view in first.views for tap in view.taps]
        early = [b for b, tap in zip(first.blend.blocks, taps, strict=True) if tap in _EARLY_TAPS]
        groups = scene_groups(sample, early)
        at = replace(sample, groups=groups).scorable()
        if not len(at) or len(np.unique(groups)) == len(np.unique(sample.groups)):
            return None
        at = np.sort(np.random.default_rng(0).permutation(at)[:_MOST_RETRIED])
        logits = first.blend.held_out_logits(at, groups)
        for second in later:
            logits = second.revised(
                logits, sample.rows[at], groups[np.isin(sample.rows, second.blend.sample.rows)]
            )
        answers = self._decide(self._calibrated(logits))
        return Proportion.of((answers == sample.truth[at]).reshape(len(at), -1).all(1), groups[at])

    def _time_a_picture(self) -> str:
        preprocess, seconds = self.data.scan.preprocess, []
        picture = np.zeros((1, *preprocess.shape), np.float32)
        for stage in filter(None, (self.network, self.network.second)):
            times = []
            for _ in range(2):
                start = time.perf_counter()
                run_layer(stage.views, picture, self.device)
                times.append(time.perf_counter() - start)
            seconds.append(min(times))
        if self._search.stages[-1].share > 0.995:
            seconds = [sum(seconds)]
        harder = f", or {1000 * sum(seconds):.0f} ms if it is hard" if seconds[1:] else ""
        return f"A single picture takes about {1000 * seconds[0]:.0f} ms here{harder}."
