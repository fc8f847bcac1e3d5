"""The SES layer and SES-Net in plain PyTorch, with our variables' names.

Windows are read as k² shifted views of the padded map. Unfolding the values would store them k²
times over, and is several times slower.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

R1, R2, R3 = 4, 16, 8
WIDTHS, WINDOWS = (64, 256, 512, 1024, 2048), (3, 7, 7, 7, 7)
BLOCKS = {10: (2, 1, 2, 4, 1), 19: (3, 3, 4, 6, 3)}


class SES(nn.Module):
    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        relations, filters = channels // R2, channels // R1
        self.size, self.masks = size, filters // R3
        self.q = nn.Conv2d(channels, relations, 1)
        self.k = nn.Conv2d(channels, relations, 1)
        self.v = nn.Conv2d(channels, filters, 1)
        self.gamma_norm1 = nn.BatchNorm2d(relations)
        self.gamma_conv1 = nn.Conv2d(relations, relations, 1, bias=False)
        self.gamma_norm2 = nn.BatchNorm2d(relations)
        self.gamma_conv2 = nn.Conv2d(relations, self.masks, 1)
        self.zeta_weight = nn.Parameter(torch.empty(filters, R3 + size**2, 1, 1))
        self.zeta_bias = nn.Parameter(torch.empty(filters))

    def forward(self, x: Tensor) -> Tensor:
        # The window's taps are folded into the batch, so γ keeps the input's memory layout.
        keys = torch.cat(self._shifts(self.k(x))).unflatten(0, (-1, len(x)))
        differences = (self.q(x) - keys).flatten(0, 1)
        relation = self.gamma_conv1(self.gamma_norm1(differences).relu_())
        logits = self.gamma_conv2(self.gamma_norm2(relation).relu_())
        masks = logits.unflatten(0, (-1, len(x))).softmax(0, dtype=logits.dtype)  # (k², N, G, H, W)
        averaged = sum(
            values.unflatten(1, (self.masks, R3)) * mask.unsqueeze(2)
            for values, mask in zip(self._shifts(self.v(x)), masks.unbind(), strict=True)
        )
        features = torch.cat([averaged, masks.permute(1, 2, 0, 3, 4)], dim=2).flatten(1, 2)
        return functional.conv2d(features, self.zeta_weight, self.zeta_bias, groups=self.masks)

    def _shifts(self, x: Tensor) -> list[Tensor]:
        height, width = x.shape[2:]
        padded = functional.pad(x, [self.size // 2] * 4, mode="reflect").to(x.dtype)
        steps = range(self.size)
        return [padded[..., i : i + height, j : j + width] for i in steps for j in steps]


class Block(nn.Module):
    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(width)
        self.ses = SES(width, size)
        self.bn2 = nn.BatchNorm2d(width // R1)
        self.conv = nn.Conv2d(width // R1, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.conv(self.bn2(self.ses(self.bn1(x).relu_())).relu_())


class Stage(nn.Module):
    def __init__(self, channels: int, width: int, size: int, blocks: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels, width, 1, bias=False)
        self.blocks = nn.Sequential(*(Block(width, size) for _ in range(blocks)))
        self.bn = nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.blocks(self.conv(functional.max_pool2d(x, 2)))).relu_()


class SESNet(nn.Module):
    def __init__(self, depth: int, classes: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(3, WIDTHS[0], 1, bias=False)
        self.bn = nn.BatchNorm2d(WIDTHS[0])
        inputs = WIDTHS[0], *WIDTHS[:-1]
        self.stages = nn.Sequential(*map(Stage, inputs, WIDTHS, WINDOWS, BLOCKS[depth]))
        self.fc = nn.Linear(WIDTHS[-1], classes)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.stages(self.bn(self.conv(x)).relu_()).mean((2, 3)))
