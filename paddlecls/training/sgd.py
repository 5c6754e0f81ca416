"""The gradient trainer."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from functools import partial

import numpy as np
import paddle

from paddlecls import distributed, registry
from paddlecls._cpu_ops import faster
from paddlecls.arrays import concatenated
from paddlecls.config import Config
from paddlecls.console import count, notice, progress
from paddlecls.data.imageset import ImageSet, Split
from paddlecls.data.stores import OutputStore
from paddlecls.data.transforms import Preprocess
from paddlecls.errors import InputError
from paddlecls.inference.graphs import trace
from paddlecls.models.factory import build_network
from paddlecls.models.layers import evaluating
from paddlecls.models.scorer import logits_and_embedding
from paddlecls.models.weights import fill, weights_of
from paddlecls.parallel import spans
from paddlecls.runtime import using_paddle
from paddlecls.training.checkpoints import State
from paddlecls.training.loader import Loader, has_fixed_features
from paddlecls.training.optimizers import Average, Precision, build_optimizer, learning_rate
from paddlecls.training.trainer import Monitor, Trainer

_DEFAULT_HOLD_OUT = 0.15


class GradientTrainer(Trainer):
    """Builds the recipe's network, or takes a copy of the user's `layer`, and trains it."""

    most_references = 250  # the network must be run again for these

    def __init__(self, config: Config, layer: paddle.nn.Layer | None = None) -> None:
        super().__init__(config)
        self._users_layer = layer
        self.tunes_on_validation |= config.train.calibrate or bool(config.train.patience)
        # The optimiser's state is keyed by generated names, which must not depend on earlier runs.
        self._names = paddle.base.unique_name.UniqueNameGenerator()

    @property
    def _reads_pixels_once(self) -> bool:
        return has_fixed_features(self.config)

    def _preprocess(self) -> Preprocess:
        """A backbone's own normalisation stands in for ImageNet's."""
        name = self.config.model.name
        specs = [registry.BACKBONES[each] for each in registry.backbones_in(name)]
        wanted = {(spec.mean, spec.std) for spec in specs}
        if not wanted or self.config.data.scaling != "imagenet":
            return super()._preprocess()
        if len(wanted) > 1:
            raise InputError(
                f"The backbones of {name} take differently scaled pictures, so only the default "
                "trainer can join them. Remove -c, or name one."
            )
        return Preprocess(self.config.input_size, *wanted.pop())

    def _validation_share(self, images: ImageSet) -> float | str | None:
        share = self.config.data.split
        if isinstance(share, str) and images.is_split and not self.tunes_on_validation:
            return None
        return _DEFAULT_HOLD_OUT if share == "auto" else share

    def _train(self, monitor: Monitor) -> None:
        """Run the epochs that the checkpoint lacks."""
        self._build()
        monitor.begin()
        state, options, checkpoint = self.state, self.config.train, monitor.checkpoint
        if checkpoint and checkpoint.exists():
            with using_paddle(self.device):
                state.restore(checkpoint)
            notice(f"Resuming after epoch {len(state.history)}.")
        for row in state.history:
            monitor.on_epoch(row)
        steps = len(self.loader.steps)
        with progress("Training", options.epochs * steps, len(state.history) * steps) as advance:
            while not self._is_done():
                start = time.monotonic()
                with self._paddle(self._names), self._tuned():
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
                monitor.on_epoch(row)
        with using_paddle(self.device):
            self._keep_best()
        if options.calibrate:
            self._calibrate()

    def _build(self) -> None:
        config, images, model = self.config, self.data.images, self.config.model
        with self._paddle():
            paddle.seed(config.seed)
            self.network = build_network(
                model,
                len(images.classes),
                config.input_size,
                config.seed,
                layer=self._users_layer,
                classes=images.classes,
            )
            learner = self.network.learner
            average = Average(learner, config.train.average)
            self.precision = Precision(config.train.precision, self.device)
        with using_paddle(self.device):
            optimizer = build_optimizer(learner, config.train)
        self.state = State(learner, optimizer, average, self.precision)
        self.loader = Loader(self.data, self.task, self.network, config, self.device)
        self.description = model.name + (f", a bag of {model.bag}" if model.bag > 1 else "")
        self.architecture = {"kind": "graph"}
        if not registry.is_users_layer(model.name):
            stored = model.model_dump(mode="json", exclude={"weights"})
            self.architecture = {"kind": "layers", "model": stored, "seed": config.seed}
        else:  # a Layer that can't be saved is refused before the work
            with self._paddle():
                trace(self.network, self.data.scan.preprocess.shape, self.device)
        self.held_out = images.where(Split.VALIDATION)
        # Test pictures may draw the curve, but only validation pictures ever choose anything.
        self._watched = self.held_out if len(self.held_out) else images.where(Split.TEST)
        self._patience = config.train.patience if len(self.held_out) else None
        self._untrained = np.flatnonzero(images.splits != Split.TRAIN)
        self._known = OutputStore(len(self._untrained))  # under the weights that were last scored

    @contextmanager
    def _paddle(self, names: object = None) -> Iterator[None]:
        """Use Paddle, and leave the host's generated names and random numbers as they were."""
        with using_paddle(self.device), paddle.utils.unique_name.guard(names):
            generators = paddle.get_rng_state()
            try:
                yield
            finally:
                paddle.set_rng_state(generators)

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
            self.precision.step(optimizer)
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
        with self.precision.casting():
            logits = member(inputs).astype("float32")
        loss = self.task.loss(logits, targets)
        self.precision.backward(loss / len(batch))
        return np.array(
            [loss.item(), self.task.hits(logits.numpy(), targets.numpy()).sum(), len(rows)]
        )

    def _validate(self, row: dict[str, float]) -> None:
        """Score the weights that would be saved, and remember them if they are the best so far."""
        state = self.state
        distributed.share_statistics(
            [*state.learner.state_dict().items(), *state.average.weights.items()]
        )
        state.average.swap()
        self._known = OutputStore(len(self._untrained))
        rows = self._watched if len(self._watched) else self.data.images.where(Split.TRAIN)[:1]
        loss = right = 0.0
        for span in spans(len(rows), 4096):
            logits = self._outputs(rows[span], shared=True)[0]
            targets = self.task.targets(self.data.images.truth[rows[span]])
            loss += float(self.task.log_losses(logits, targets).sum(dtype=np.float64))
            right += float(self.task.hits(logits, targets).sum())
        _check_finite(loss, int(row["epoch"]))
        if len(self._watched):
            row |= {"eval_loss": loss / len(rows), "eval_accuracy": right / len(rows)}
        state.history.append(row)
        if self._patience and state.best_epoch == row["epoch"]:
            state.best = weights_of(state.learner)
        state.average.swap()

    def _outputs(self, rows: np.ndarray, shared: bool = False) -> list[np.ndarray]:
        """Return logits and embeddings. Held-out pictures pass through the network only once."""
        run = partial(distributed.shared_out, self._run) if shared else self._run
        if (self.data.images.splits[rows] == Split.TRAIN).any():
            return run(rows)
        places = np.searchsorted(self._untrained, rows)
        if len(new := self._known.missing(places)):
            self._known.put(new, run(self._untrained[new]))
        return [block[places] for block in self._known.blocks]

    def _run(self, rows: np.ndarray) -> list[np.ndarray]:
        learner, results = self.network.learner, []
        size = max(self.config.train.batch_size, 2**19 // math.prod(self.config.input_size))
        with using_paddle(self.device), evaluating(learner), self._tuned():
            for span in spans(len(rows), size):
                outputs = logits_and_embedding(learner, self.loader.for_scoring(rows[span]))
                results.append([each.numpy() for each in outputs])
        return concatenated(results)

    def _is_done(self) -> bool:
        epochs = len(self.state.history)
        is_stale = bool(
            epochs and self._patience and epochs - self.state.best_epoch >= self._patience
        )
        return is_stale or epochs >= self.config.train.epochs

    def _tuned(self) -> AbstractContextManager[None]:
        return faster(self.network) if self.config.train.fast_ops else nullcontext()

    def _keep_best(self) -> None:
        state = self.state
        self.history = state.history
        state.average.swap()
        if self._patience:
            fill(state.learner, state.best, "The best epoch")
            self._known = OutputStore(len(self._untrained))
            notice(f"Keeping epoch {state.best_epoch} of {count(len(state.history), 'epoch')}.")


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
