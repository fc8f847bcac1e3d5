"""ResNets with bottlenecks, optionally with attention layers or DCNv2 in the last stages.

Variables are named as in torchvision and timm, so that their public weights load.
"""

from collections.abc import Sequence

from jdet_ses.backbones.backbone import Backbone
from jdet_ses.layers.conv import Conv, conv_norm
from jdet_ses.layers.deformable import DeformableTaps
from jdet_ses.layers.norm import BatchNorm, RandomizedNorm
from jdet_ses.layers.ses import MakeSES
from jdet_ses.ops.elementwise import fork
from jdet_ses.ops.pooling import max_pool
from jdet_ses.runtime import jt

BLOCKS = {26: (1, 2, 4, 1), 38: (2, 3, 5, 2), 50: (3, 4, 6, 3), 101: (3, 4, 23, 3)}


class Bottleneck(jt.Module):
    """With `make_ses`, [BN, ReLU, conv 3×3] becomes [RNM, ReLU, SES layer]."""

    def __init__(
        self,
        channels: int,
        width: int,
        stride: int,
        make_ses: MakeSES | None,
        noise: float,
        deformable: bool,
    ) -> None:
        self.conv1 = Conv(channels, width, bias=None, init="he_fan_out")
        self.bn1 = RandomizedNorm(width, noise) if make_ses else BatchNorm(width)
        self.ses = make_ses(width, width, 7, stride) if make_ses else None
        if make_ses is None:
            self.conv2 = Conv(width, width, 3, stride, bias=None, init="he_fan_out")
        self.offsets = DeformableTaps(width, stride) if deformable else None
        self.bn2 = BatchNorm(width)
        self.conv3 = Conv(width, 4 * width, bias=None, init="he_fan_out")
        self.bn3 = BatchNorm(4 * width)
        self.downsample = None
        if stride != 1 or channels != 4 * width:
            projection = Conv(channels, 4 * width, 1, stride, bias=None, init="he_fan_out")
            self.downsample = jt.nn.ModuleList([projection, BatchNorm(4 * width)])

    def execute(self, x: jt.Var) -> jt.Var:
        x, shortcut = fork(x)
        if self.downsample is not None:
            shortcut = conv_norm(self.downsample[0], self.downsample[1], shortcut)
        if self.ses is None:
            x = conv_norm(self.conv1, self.bn1, x, relu=True)
            if self.offsets is not None:
                x = self.offsets.columns(x)
            x = conv_norm(self.conv2, self.bn2, x, relu=True, columns=self.offsets is not None)
        else:
            x = self.bn2(self.ses(*self.bn1.clean_and_noisy(self.conv1(x))), relu=True)
        return conv_norm(self.conv3, self.bn3, x, shortcut, relu=True)


class ResNet(Backbone):
    channels = (256, 512, 1024, 2048)

    def __init__(
        self,
        depth: int,
        make_ses: MakeSES | None = None,
        noise_variance: float = 0.0,
        deformable_stages: int = 0,
    ) -> None:
        self.conv1 = Conv(3, 64, 7, 2, bias=None, init="he_fan_out")
        self.bn1 = BatchNorm(64)
        channels = 64
        for stage, count in enumerate(BLOCKS[depth]):
            blocks, width = [], 64 * 2**stage
            deformable = stage >= 4 - deformable_stages
            for index in range(count):
                stride = 2 if stage and not index else 1
                attention = make_ses if stage == 3 else None
                blocks.append(
                    Bottleneck(channels, width, stride, attention, noise_variance, deformable)
                )
                channels = 4 * width
            setattr(self, f"layer{stage + 1}", jt.nn.Sequential(blocks))

    def start(self, x: jt.Var) -> jt.Var:
        return self.layer1(max_pool(conv_norm(self.conv1, self.bn1, x, relu=True), 3, 2, 1))

    def first_centre(self, stride: int) -> float:
        return 0.5  # every strided window is centred on its first cell

    def later_stages(self) -> Sequence[jt.Module]:
        return self.layer2, self.layer3, self.layer4

    def attention_parts(self) -> Sequence[jt.Module]:
        blocks = [block for block in self.layer4 if block.ses is not None]
        return [part for block in blocks for part in (block.bn1, block.ses, block.bn2)]
