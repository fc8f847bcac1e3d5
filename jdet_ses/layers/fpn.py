"""The feature pyramid."""

from collections.abc import Sequence

from jdet_ses.layers.conv import Conv
from jdet_ses.ops.elementwise import fork
from jdet_ses.ops.pooling import upsample
from jdet_ses.runtime import jt


class FPN(jt.Module):
    """One level for each input map, finest first, then `extra` strided convs on the last input."""

    def __init__(self, channels: Sequence[int], width: int, extra: int) -> None:
        self.lateral = jt.nn.ModuleList([Conv(count, width, init="xavier") for count in channels])
        self.output = jt.nn.ModuleList([Conv(width, width, 3, init="xavier") for _ in channels])
        self.extra = jt.nn.ModuleList(
            [Conv(width if i else channels[-1], width, 3, 2, init="xavier") for i in range(extra)]
        )

    def execute(self, maps: Sequence[jt.Var]) -> list[jt.Var]:
        top, coarse = fork(maps[-1])
        levels: list[jt.Var] = []
        above = None
        for i, x in reversed(list(enumerate([*maps[:-1], top]))):
            residual = None if above is None else upsample(above, x.shape[1], x.shape[2])
            merged, above = fork(self.lateral[i](x, residual))
            levels.insert(0, self.output[i](merged))
        for conv in self.extra:
            level, coarse = fork(conv(coarse))
            levels.append(level)
        return levels
