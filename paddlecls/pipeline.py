"""One training run from start to end: read, split, train, save, report."""

from collections.abc import Callable
from pathlib import Path

from paddlecls import distributed
from paddlecls.config import Config
from paddlecls.console import count, notice
from paddlecls.data.imageset import ImageSet
from paddlecls.data.readers.lists import write_lists
from paddlecls.files import write_json
from paddlecls.inference.classifier import Classifier
from paddlecls.inference.io import MODEL_FILE, load_model
from paddlecls.parallel import cores
from paddlecls.runs import Run, check_vacant
from paddlecls.runtime import resolve_device
from paddlecls.training.preparing import prepare, trainable
from paddlecls.training.resume import check_same_data, run_to_resume


def run_training(
    read: Callable[[], ImageSet], config: Config, name: str, out: Path | None, resume: bool
) -> Classifier:
    """Train, and return the saved model. Of several processes, all but the first exit here."""
    run = run_to_resume(name, out, config) if resume else None
    if not run and distributed.is_leader():
        check_vacant(out, "Name a new folder, or add --resume to finish a run.")
    images = read()
    notice(images.describe())
    images = trainable(images, config)
    device = resolve_device(config.device)
    where = f"cpu, {count(cores(), 'thread')}" if device == "cpu" else device
    notice(
        f"Device: {where}"
        + (f", in each of {distributed.size()} processes." if distributed.size() > 1 else ".")
    )
    data = prepare(images, config)
    if run:
        check_same_data(run, data)
        if run.is_finished:
            notice(f"{run.folder} has already finished.")
            return load_model(run.folder, config.device)

    from paddlecls.report.describing import describe_run
    from paddlecls.report.visualdl_log import open_board, view_command
    from paddlecls.training.finishing import finish
    from paddlecls.training.probe import ProbeTrainer
    from paddlecls.training.sgd import GradientTrainer

    # Whatever can refuse the recipe comes before the run's folder, so that a refusal leaves none.
    trainer = (
        ProbeTrainer(data, config).train() if config.uses_probe else GradientTrainer(data, config)
    )
    if not distributed.is_leader():
        if isinstance(trainer, GradientTrainer):
            trainer.train(run.folder if run else None, lambda _: None)
        raise SystemExit(0)

    run = run or Run.create(name, out, config, data.fingerprint)
    write_lists(data.images, run.folder, config.seed)
    with open_board(run.folder / "visualdl") as board:
        notice(f"Run: {run.folder}. To see it in VisualDL: {view_command(run.folder / 'visualdl')}")
        trained = (
            trainer.train(run.folder, board.add_epoch)
            if isinstance(trainer, GradientTrainer)
            else trainer
        )
        finished = finish(data, trained, config, run.folder / MODEL_FILE)
        figures = {"model": finished.model.title, "data": images.name, "count": 0, "accuracy": None}
        if finished.evaluation:
            run.keep_evaluation(finished.evaluation)
            describe_run(run.folder, data, trained, finished, config, board)
            figures = finished.evaluation.as_dict()
        else:
            notice(
                "No picture could be held out, so the model can't be scored. "
                "Each class needs two pictures from different groups or bursts "
                "(see data.keep_together)."
            )
    write_json(
        run.folder / "metrics.json",
        {**figures, "history": trained.history, "candidates": trained.candidates},
    )
    return finished.model
