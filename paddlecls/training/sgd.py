"""The one gradient loop."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np
import paddle

from paddlecls import distributed, registry
from paddlecls._cpu_ops import faster
from paddlecls.arrays import concatenated
from paddlecls.config import Config
from paddlecls.console import count, notice, progress
from paddlecls.data.imageset import Split
from paddlecls.data.stores import OutputStore
from paddlecls.errors import InputError
from paddlecls.evaluation.calibration import fit_sharpness, log_softmax
from paddlecls.models.factory import Network, build_network
from paddlecls.models.layers import evaluating
from paddlecls.models.scorer import logits_and_embedding
from paddlecls.models.weights import fill, weights_of
from paddlecls.parallel import spans
from paddlecls.training.checkpoints import CHECKPOINT_FILE, State
from paddlecls.training.loader import Loader
from paddlecls.training.optimizers import Average, build_optimizer, learning_rate
from paddlecls.training.preparing import Prepared
from paddlecls.training.trained import Trained

_MOST_TO_CALIBRATE_ON = 10_000


class GradientTrainer:
    """Builds the recipe's network and trains it."""

    def __init__(self, data: Prepared, config: Config) -> None:
        self.data, self.config = data, config
        paddle.seed(config.seed)
        # The optimiser's state is keyed by generated names, which must not depend on earlier runs.
        with paddle.utils.unique_name.guard():
            self.network: Network = build_network(
                config.model, len(data.images.classes), config.input_size, config.seed
            )
        self.loader = Loader(data, self.network, config)
        learner = self.network.learner
        self.state = State(
            learner, build_optimizer(learner, config.train), Average(learner, config.train.average)
        )
        self.validation = data.images.where(Split.VALIDATION)
        # Test pictures may draw the curve, but only validation pictures ever choose anything.
        self.watched = self.validation if len(self.validation) else data.images.where(Split.TEST)
        self.patience = config.train.patience if len(self.validation) else None
        self._held_out = np.flatnonzero(data.images.splits != Split.TRAIN)
        self._known = OutputStore(len(self._held_out))  # under the weights that were last scored

    def train(self, folder: Path | None, on_epoch: Callable[[dict[str, float]], None]) -> Trained:
        """Run the epochs that the folder's checkpoint lacks."""
        state, options = self.state, self.config.train
        checkpoint = folder / CHECKPOINT_FILE if folder else None
        if checkpoint and checkpoint.exists():
            state.restore(checkpoint)
            notice(f"Resuming after epoch {len(state.history)}.")
        for row in state.history:
            on_epoch(row)
        steps = len(self.loader.steps)
        with (
            paddle.utils.unique_name.guard(),
            self._tuned(),
            progress("Training", options.epochs * steps, len(state.history) * steps) as advance,
        ):
            while not self._is_done():
                start = time.monotonic()
                row = self._train_epoch(len(state.history) + 1, advance)
                self._validate(row)
                is_due = (
                    row["epoch"] % options.checkpoint_every == 0
                    if options.checkpoint_every
                    else state.is_write_cheap
                )
                if checkpoint and distributed.is_leader() and (is_due or self._is_done()):
                    state.save(checkpoint)
                notice(_epoch_line(row, options.epochs, time.monotonic() - start))
                on_epoch(row)
        return self._finish()

    def _train_epoch(self, epoch: int, advance: Callable[[int], None]) -> dict[str, float]:
        options, optimizer, loader = self.config.train, self.state.optimizer, self.loader
        orders = loader.shuffled(np.random.default_rng([self.config.seed, epoch, 0]))
        rng = np.random.default_rng([self.config.seed, epoch, 1 + distributed.rank()])
        paddle.seed(int(rng.integers(2**31)))
        self.network.learner.train()
        totals, steps = np.zeros(3), loader.steps
        for number, span in enumerate(steps):
            step = (epoch - 1) * len(steps) + number
            optimizer.set_lr(learning_rate(options, step, len(steps)))
            figures = sum(
                self._backpropagate(m, order[span], rng)
                for m, order in zip(self.network.members, orders, strict=True)
            )
            loss, _, pictures = figures = distributed.share_gradients(
                self.network.learner, np.asarray(figures)
            )
            _check_finite(loss, epoch)
            optimizer.step()
            optimizer.clear_grad(set_to_zero=False)
            self.state.average.update(step)
            totals += figures
            advance(1)
            if options.log_every and number % options.log_every == 0:
                notice(
                    f"  epoch {epoch}, step {number + 1}/{len(steps)}: loss {loss / pictures:.4f}"
                )
        loss, accuracy = (totals[:2] / totals[2]).tolist()
        return {
            "epoch": epoch,
            "loss": loss,
            "accuracy": accuracy,
            "learning_rate": optimizer.get_lr(),
        }

    def _backpropagate(
        self, member: paddle.nn.Layer, batch: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Leave gradients on `member`; return the sums of loss, right answers and pictures."""
        rows = distributed.own_share(batch)
        if not len(rows):
            return np.zeros(3)
        inputs, targets = self.loader.for_training(rows, rng)
        logits = member(inputs)
        loss = -(paddle.nn.functional.log_softmax(logits) * targets).sum()
        (loss / len(batch)).backward()
        return np.array(
            [loss.item(), (logits.numpy().argmax(1) == targets.numpy().argmax(1)).sum(), len(rows)]
        )

    def _validate(self, row: dict[str, float]) -> None:
        """Score the weights that would be saved, and remember them if they are the best so far."""
        state = self.state
        distributed.share_statistics(
            [*state.learner.state_dict().items(), *state.average.weights.items()]
        )
        state.average.swap()
        self._known = OutputStore(len(self._held_out))
        rows = self.watched if len(self.watched) else self.data.images.where(Split.TRAIN)[:1]
        picked = np.zeros(len(rows))
        right = 0
        for span in spans(len(rows), 4096):
            logs = log_softmax(self._outputs(rows[span], shared=True)[0])
            labels = self.loader.labels[rows[span]]
            picked[span] = logs[np.arange(len(labels)), labels]
            right += int((logs.argmax(1) == labels).sum())
        _check_finite(picked.sum(), int(row["epoch"]))
        if len(self.watched):
            row |= {"eval_loss": float(-picked.mean()), "eval_accuracy": right / len(rows)}
        state.history.append(row)
        if self.patience and state.best_epoch == row["epoch"]:
            state.best = weights_of(state.learner)
        state.average.swap()

    def _outputs(self, rows: np.ndarray, shared: bool = False) -> list[np.ndarray]:
        """Return logits and embeddings. Held-out pictures pass through the network only once."""
        run = partial(distributed.shared_out, self._run) if shared else self._run
        if (self.data.images.splits[rows] == Split.TRAIN).any():
            return run(rows)
        places = np.searchsorted(self._held_out, rows)
        if len(new := self._known.missing(places)):
            self._known.put(new, run(self._held_out[new]))
        return [block[places] for block in self._known.blocks]

    def _run(self, rows: np.ndarray) -> list[np.ndarray]:
        learner, results = self.network.learner, []
        size = max(self.config.train.batch_size, 2**19 // math.prod(self.config.input_size))
        with evaluating(learner), self._tuned():
            for span in spans(len(rows), size):
                outputs = logits_and_embedding(learner, self.loader.for_scoring(rows[span]))
                results.append([each.numpy() for each in outputs])
        return concatenated(results)

    def _is_done(self) -> bool:
        epochs = len(self.state.history)
        is_stale = bool(
            epochs and self.patience and epochs - self.state.best_epoch >= self.patience
        )
        return is_stale or epochs >= self.config.train.epochs

    def _tuned(self) -> AbstractContextManager[None]:
        return faster(self.network) if self.config.train.fast_ops else nullcontext()

    def _finish(self) -> Trained:
        state, model = self.state, self.config.model
        state.average.swap()
        if self.patience:
            fill(state.learner, state.best, "The best epoch")
            self._known = OutputStore(len(self._held_out))
            notice(f"Keeping epoch {state.best_epoch} of {count(len(state.history), 'epoch')}.")
        sharpness = 1.0
        if self.config.train.calibrate and len(self.validation):
            rows = np.random.default_rng(0).permutation(self.validation)[:_MOST_TO_CALIBRATE_ON]
            sharpness = fit_sharpness(self._outputs(rows)[0], self.loader.labels[rows])
        architecture = {
            "kind": "layers",
            "model": model.model_dump(mode="json", exclude={"weights"}),
            "seed": self.config.seed,
        }
        return Trained(
            self.network,
            model.name + (f", a bag of {model.bag}" if model.bag > 1 else ""),
            {"kind": "graph"} if registry.is_users_layer(model.name) else architecture,
            self._outputs,
            sharpness,
            honest=self.validation,
            history=state.history,
            validation_chose_epoch=bool(self.patience),
        )


def _check_finite(loss: float, epoch: int) -> None:
    if not math.isfinite(loss):
        kept = " The last good checkpoint is kept." if epoch > 1 else ""
        raise InputError(
            f"The loss became NaN or infinite in epoch {epoch}, "
            f"so training stopped.{kept} Lower train.learning_rate."
        )


def _epoch_line(row: dict[str, float], epochs: int, seconds: float) -> str:
    line = (
        f"Epoch {row['epoch']:>{len(str(epochs))}}/{epochs}  loss {row['loss']:.4f}  "
        f"accuracy {row['accuracy']:6.1%}"
    )
    if "eval_loss" in row:
        line += f"  |  held out: loss {row['eval_loss']:.4f}  accuracy {row['eval_accuracy']:6.1%}"
    left = timedelta(seconds=round(seconds * (epochs - row["epoch"])))
    return f"{line}  ({seconds:.1f} s, {left} left)"
