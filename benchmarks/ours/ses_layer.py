"""One SES layer, as a stage of SES-Net has it."""

from harness.task import Arrays, Task, read_arrays

from jdet_ses.backbones.ses_net import R1
from jdet_ses.layers import state
from jdet_ses.layers.conv import fix_for_inference
from jdet_ses.layers.ses import SES
from jdet_ses.runtime import jt
from jdet_ses.runtime.precision import activation_dtype
from ours.variables import as_array, finished, load_weights, resident, varied_weights


class _Seed(jt.Function):
    """A scalar whose gradient for `y` is `dy`, so that no loss adds to the time."""

    def execute(self, y: jt.Var, dy: list[jt.Var]) -> jt.Var:
        self.dy = dy[0]
        return jt.zeros(1)

    def grad(self, _: jt.Var) -> jt.Var:
        return self.dy


def draw_weights(channels: int, size: int) -> Arrays:
    state.seed(0)
    return varied_weights(SES(channels, channels // R1, size))


def layer(weights: str, inputs: str, size: int, training: bool, precision: str) -> Task:
    """The output and, in training, the gradients of the input and of every weight."""
    dtype = activation_dtype(precision)
    x, dy = (resident(array, dtype) for array in read_arrays(inputs).values())
    ses = SES(x.shape[3], dy.shape[3], size)
    load_weights(ses, weights)
    if training:
        x.start_grad()
    else:
        fix_for_inference(ses)
    learned = {"x": x, **state.trainable(ses)} if training else {}

    def queue() -> list[jt.Var]:
        with jt.flag_scope(no_grad=not training):
            y = ses(x)
        if not training:
            return [y]
        gradients = jt.grad(_Seed.apply(y, [dy]), list(learned.values()), retain_graph=False)
        return [var.stop_grad() for var in (y, *gradients)]

    def outputs(found: list[jt.Var]) -> Arrays:
        return dict(zip(["y", *learned], map(as_array, found), strict=True)) | {"dtype": dtype}

    return Task(lambda: finished(queue()), outputs)
