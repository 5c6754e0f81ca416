"""Curves, the confusion matrix, the calibration plot and the feature map."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.ticker import MaxNLocator, PercentFormatter

from paddlecls.evaluation.calibration import Reliability
from paddlecls.evaluation.predictions import Predictions
from paddlecls.report.canvas import BLUE, GREY, RED, drawing, shortened

_MOST_COMPONENTS = 32
_MOST_IN_A_LEGEND = 12


class FeatureMap(NamedTuple):
    """Pictures' features along their first principal components."""

    labels: np.ndarray
    points: np.ndarray

    @classmethod
    def of(cls, labels: np.ndarray, features: np.ndarray) -> "FeatureMap":
        """Project a few hundred pictures."""
        centred = features - features.mean(0)
        variances, directions = np.linalg.eigh(centred @ centred.T)
        points = (directions * np.sqrt(variances.clip(0)))[:, ::-1][:, :_MOST_COMPONENTS]
        return cls(labels, np.pad(points, ((0, 0), (0, max(0, 3 - points.shape[1])))))


def draw_curves(path: Path, history: Sequence[dict[str, float]], caption: str) -> None:
    """Draw accuracy and loss by epoch."""
    epochs = [row["epoch"] for row in history]
    with drawing(path, 1200, 480, caption) as figure:
        for left, key in ((0.06, "accuracy"), (0.56, "loss")):
            axes = figure.add_axes((left, 0.22, 0.41, 0.68), title=key.capitalize(), xlabel="epoch")
            for name, label, colour in ((key, "training", GREY), (f"eval_{key}", "held out", BLUE)):
                if name in history[0]:
                    marker = "o" if len(history) < 15 else None
                    axes.plot(
                        epochs,
                        [row[name] for row in history],
                        color=colour,
                        label=label,
                        marker=marker,
                        markersize=3,
                    )
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
            axes.legend(loc="lower right" if key == "accuracy" else "upper right")
        figure.axes[0].yaxis.set_major_formatter(PercentFormatter(1))


def draw_confusion(path: Path, names: Sequence[str], matrix: np.ndarray, caption: str) -> None:
    """Draw counts, shaded by their share of the row."""
    with drawing(path, 820, 820, caption) as figure:
        axes = figure.add_axes(
            (0.24, 0.27, 0.72, 0.68), title="True class (rows) and predicted class (columns)"
        )
        shares = matrix / np.maximum(1, matrix.sum(1, keepdims=True))
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, interpolation="none")
        short = [shortened(name, 20) for name in names]
        axes.set_xticks(
            range(len(names)), short, rotation=50, ha="right", rotation_mode="anchor", size=7
        )
        axes.set_yticks(range(len(names)), short, size=7)
        for row, column in np.argwhere(matrix):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(
                column, row, matrix[row, column], ha="center", va="center", color=colour, size=7
            )


def draw_calibration(path: Path, bins: Reliability, caption: str) -> None:
    """Draw how often the model is right at each level of confidence."""
    with drawing(path, 720, 600, caption) as figure:
        axes = figure.add_axes(
            (0.13, 0.19, 0.82, 0.77),
            xlabel="how sure the model was",
            ylabel="how often it was right",
        )
        axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
        axes.scatter(
            bins.confidence,
            bins.accuracy,
            12 + 400 * bins.counts / bins.counts.sum(),
            BLUE,
            alpha=0.8,
            clip_on=False,
        )
        axes.text(
            0.03,
            0.95,
            f"calibration error {bins.error:.3f}",
            color=RED if bins.error > 0.1 else BLUE,
        )
        axes.set(xlim=(0, 1.03), ylim=(0, 1.03))
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))


def draw_tradeoffs(
    path: Path, predictions: Predictions, labels: Sequence[int], by_precision: bool, caption: str
) -> None:
    """Draw each class's recall against false alarms or precision, and dot its threshold."""
    columns = 4 if len(labels) > 3 else 3
    height = 60 + 300 * (rows := -(-len(labels) // columns))
    with drawing(path, 1200, height, caption) as figure:
        for at, label in enumerate(labels):
            own, raised = predictions.has(label)
            ordered = own[np.argsort(-predictions.scores_of(label), kind="stable")]
            hits = np.append(np.cumsum(ordered), (own & raised).sum())  # the last is the dot
            answers = np.append(np.arange(1, len(own) + 1), raised.sum())
            recall = hits / max(1, own.sum())
            false_alarms = (answers - hits) / max(1, (~own).sum())
            x, y = (recall, hits / answers.clip(1)) if by_precision else (false_alarms, recall)
            bottom = (110 + 300 * (rows - 1 - at // columns)) / height
            axes = figure.add_axes(
                ((at % columns + 0.24) / columns, bottom, 0.7 / columns, 205 / height),
                xlim=(-0.02, 1.02),
                ylim=(0, 1.04),
                xlabel="recall" if by_precision else "false alarms",
                ylabel="precision" if by_precision else "recall",
            )
            axes.set_title(shortened(predictions.classes[label], 24), size=8, y=1)
            axes.plot(x[:-1], y[:-1], color=BLUE, linewidth=1.2)
            axes.plot(x[-1:], y[-1:], "o", color=RED, markersize=4)
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_ticks([0, 0.5, 1], ["0", "50%", "100%"], size=7)
                axis.labelpad = 1


def draw_feature_map(
    path: Path, features: FeatureMap, classes: Sequence[str], caption: str
) -> None:
    """Draw the first two principal components, coloured by class."""
    present = np.unique(features.labels)
    palette = matplotlib.colormaps["tab10" if len(present) <= 10 else "tab20"]
    colours = palette(np.searchsorted(present, features.labels) % palette.N)
    has_legend = len(present) <= _MOST_IN_A_LEGEND
    with drawing(path, 720, 600, caption) as figure:
        box = (0.07, 0.14, 0.62 if has_legend else 0.9, 0.82)
        axes = figure.add_axes(
            box, xticks=[], yticks=[], xlabel="first component", ylabel="second component"
        )
        axes.scatter(features.points[:, 0], features.points[:, 1], 10, colours, linewidths=0)
        for at, label in enumerate(present if has_legend else []):
            figure.text(0.71, 0.92 - 0.05 * at, "●", color=palette(at))
            figure.text(0.74, 0.92 - 0.05 * at, shortened(classes[label], 23), size=7)
