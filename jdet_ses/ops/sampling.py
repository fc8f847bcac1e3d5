"""Bilinear sampling, as AlignConv uses it."""

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.kernel import launch, like


def box_taps(boxes: jt.Var, stride: int) -> jt.Var:
    """A 3×3 grid on each box: (N, H, W, 5) in pixels -> (N, H, W, 9, 2) as (x, y) in cells."""
    require_shape("boxes", boxes, None, None, None, 5)
    output = ((*boxes.shape[:3], 9, 2), "float32")
    return launch("sampling.h", "box_taps", [boxes], [output], stride)[0]


def sample(features: jt.Var, points: jt.Var) -> jt.Var:
    """Read (N, H, W, C) features at (N, H′, W′, K, 2) points, giving (N, H′, W′, K·C).

    Cell centres are at whole coordinates, and the map is zero outside. Points get no gradient.
    """
    require_shape("points", points, features.shape[0], None, None, None, 2)
    return _Sample.apply(features, points.detach().stop_grad())


class _Sample(jt.Function):
    def execute(self, features: jt.Var, points: jt.Var) -> jt.Var:
        self.input, self.points = like(features), points
        *leading, taps, _ = points.shape
        output = ((*leading, taps * features.shape[3]), features.dtype)
        return launch("sampling.h", "sample", [features, points], [output])[0]

    def grad(self, dy: jt.Var) -> list[jt.Var]:
        return launch("sampling.h", "sample_backward", [dy, self.points], [self.input])
