"""Reports for a training run and for an evaluation."""

from pathlib import Path
from typing import TYPE_CHECKING

from paddlecls.config import Config
from paddlecls.data.imageset import Split
from paddlecls.data.splits import spread_sample
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.evaluating import MOST_MAPPED, Evaluated
from paddlecls.report.charts import FeatureMap
from paddlecls.report.findings import Findings
from paddlecls.report.page import write_report

if TYPE_CHECKING:
    from paddlecls.report.visualdl_log import Board
    from paddlecls.training.finishing import Finished
    from paddlecls.training.preparing import Prepared
    from paddlecls.training.trained import Trained


def describe_run(
    folder: Path,
    data: "Prepared",
    trained: "Trained",
    finished: "Finished",
    config: Config,
    board: "Board",
) -> None:
    """Write a run's report and plots, and finish its VisualDL log."""
    assert finished.evaluation and finished.honest
    images = data.images
    mapped = finished.reported[spread_sample(images.labels[finished.reported], MOST_MAPPED)]
    findings = Findings(
        finished.model,
        finished.evaluation,
        finished.honest,
        dict(zip(images.names, images.pictures, strict=True)),
        data.audit,
        FeatureMap.of(images.labels[mapped], trained.outputs(mapped)[1]),
        config.report.heat_maps,
        config,
        images.counts(Split.TRAIN),
        trained.history,
        trained.candidates,
    )
    board.add_results(findings, write_report(folder, findings), config)


def describe_evaluation(
    folder: Path, evaluated: Evaluated, model: Classifier, heat_maps: bool
) -> None:
    """Write the report of an evaluation on new pictures."""
    evaluation, pictures, audit, sample, features = evaluated
    feature_map = FeatureMap.of(evaluation.scored.labels[sample], features)
    by_name = {picture.name: picture for picture in pictures}
    write_report(
        folder,
        Findings(model, evaluation, evaluation.scored, by_name, audit, feature_map, heat_maps),
    )
