"""What every backbone offers."""

from collections.abc import Sequence

import paddle
from paddle import Tensor, nn

from paddlecls.arrays import Weights


class Backbone(nn.Layer):
    """A network without its classifier. Calling it gives its last feature map."""

    def stages(self) -> list[nn.Layer]:
        """Return its parts from input to output, the units in which it is frozen."""
        raise NotImplementedError

    def translate(self, published: Weights) -> Weights:
        """Give published weights this layer's names and layouts."""
        raise NotImplementedError

    def forward(self, x: Tensor) -> Tensor:
        for stage in self.stages():
            x = stage(x)
        return x

    def tap(self, x: Tensor, taps: Sequence[str]) -> list[Tensor]:
        """Return one vector a picture for each tap.

        'last' is the last stage's mean, 'stages' every stage's, and 'extremes' every stage's
        maximum and minimum, which a small flaw moves where it would not move a mean.
        """
        means, extremes = [], []
        for stage in self.stages():
            x = stage(x)
            means.append(nn.functional.adaptive_avg_pool2d(x, 1).flatten(1))
            if "extremes" in taps:
                extremes += [x.flatten(2).max(2), x.flatten(2).min(2)]
        found = {"last": means[-1:], "stages": means, "extremes": extremes[:-1]}
        return [paddle.concat(found[tap], 1) for tap in taps]

    def freeze(self, share: float) -> None:
        """Stop the first `share` of the stages from learning, BatchNorm's statistics included."""
        stages = self.stages()
        frozen: list[nn.Layer] = [self] if share == 1 else stages[: round(share * len(stages))]
        parameters = [parameter for stage in frozen for parameter in stage.parameters()]
        # Parameters outside any stage, such as position embeddings, come before them all.
        for parameter in parameters + (self.parameters(include_sublayers=False) if frozen else []):
            parameter.stop_gradient = True
        for layer in (layer for stage in frozen for layer in stage.sublayers()):
            if isinstance(layer, nn.BatchNorm2D):
                layer._use_global_stats = True
