"""SES-Net: the pairwise self-attention network of Zhao et al. (2020), with SES layers."""

from collections.abc import Sequence

from jdet_ses.backbones.backbone import Backbone
from jdet_ses.layers.conv import Conv, conv_norm
from jdet_ses.layers.norm import BatchNorm, RandomizedNorm
from jdet_ses.layers.ses import MakeSES
from jdet_ses.ops.elementwise import fork
from jdet_ses.ops.pooling import max_pool
from jdet_ses.runtime import jt

BLOCKS = {10: (2, 1, 2, 4, 1), 15: (3, 2, 3, 5, 2), 19: (3, 3, 4, 6, 3)}
WINDOWS = (3, 7, 7, 7, 7)
R1 = 4


class Block(jt.Module):
    def __init__(self, width: int, size: int, make_ses: MakeSES, noise_variance: float) -> None:
        self.bn1 = RandomizedNorm(width, noise_variance)
        self.ses = make_ses(width, width // R1, size, 1)
        self.bn2 = BatchNorm(width // R1)
        self.conv = Conv(width // R1, width)

    def execute(self, x: jt.Var) -> jt.Var:
        x, shortcut = fork(x)
        return self.conv(self.bn2(self.ses(*self.bn1.clean_and_noisy(x)), relu=True), shortcut)


class Stage(jt.Module):
    def __init__(self, channels: int, width: int, blocks: Sequence[Block]) -> None:
        self.conv = Conv(channels, width, bias=None)
        self.blocks = jt.nn.Sequential(list(blocks))
        self.bn = BatchNorm(width)

    def execute(self, x: jt.Var) -> jt.Var:
        return self.bn(self.blocks(self.conv(max_pool(x, 2, 2))), relu=True)


class SESNet(Backbone):
    """`widths` are those of the five stages; the stem has the first."""

    def __init__(
        self, depth: int, widths: Sequence[int], make_ses: MakeSES, noise_variance: float = 0.0
    ) -> None:
        self.channels = tuple(widths[1:])
        self.conv = Conv(3, widths[0], bias=None)
        self.bn = BatchNorm(widths[0])
        self.stages = jt.nn.ModuleList()
        inputs = (widths[0], *widths[:-1])
        for channels, width, size, count in zip(
            inputs, widths, WINDOWS, BLOCKS[depth], strict=True
        ):
            blocks = [Block(width, size, make_ses, noise_variance) for _ in range(count)]
            self.stages.append(Stage(channels, width, blocks))

    def start(self, x: jt.Var) -> jt.Var:
        return self.stages[1](self.stages[0](conv_norm(self.conv, self.bn, x, relu=True)))

    def first_centre(self, stride: int) -> float:
        return stride / 2

    def later_stages(self) -> Sequence[jt.Module]:
        return list(self.stages)[2:]

    def attention_parts(self) -> Sequence[jt.Module]:
        return [stage.blocks for stage in self.later_stages()]
