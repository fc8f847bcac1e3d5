"""The `model.anchors` and `model.assigner` sections of a RetinaNet's config."""

import math
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, model_validator

from jdet_ses.config.section import Section, Share

_MAX_SHAPES = 1024


class AnchorsConfig(Section):
    """One anchor on each cell for each scale, ratio and angle. The defaults are A²S-Det's."""

    base: PositiveFloat = 4.0  # the side of a square anchor at scale 1, in strides
    scales: tuple[PositiveFloat, ...] = Field(
        default=tuple(0.2 ** (i / 4) for i in range(1, 5)), min_length=1
    )
    ratios: tuple[PositiveFloat, ...] = Field(default=(1, 3, 5), min_length=1)  # w / h, at one area
    angles: tuple[float, ...] = Field(default=(60, 30, 0, -30, -60, -90), min_length=1)  # degrees

    @model_validator(mode="after")
    def _not_too_many(self) -> Self:
        if (count := len(self.scales) * len(self.ratios) * len(self.angles)) > _MAX_SHAPES:
            raise ValueError(f"{count:,} anchors on each cell are over the limit of {_MAX_SHAPES}")
        return self

    @property
    def shapes(self) -> tuple[tuple[float, float, float], ...]:
        """Each anchor's w and h in strides, and its θ."""
        return tuple(
            (self.base * scale * ratio**0.5, self.base * scale / ratio**0.5, math.radians(angle))
            for scale in self.scales
            for ratio in self.ratios
            for angle in self.angles
        )


class MaxIoUConfig(Section):
    """Fixed thresholds on the rotated IoU."""

    kind: Literal["max_iou"]
    positive: float = Field(0.5, gt=0, le=1)
    negative: float = Field(0.4, gt=0, le=1)
    rescue: bool = True  # every object also takes its best anchors

    @model_validator(mode="after")
    def _thresholds_in_order(self) -> Self:
        if self.negative > self.positive:
            raise ValueError(f"negative ({self.negative}) may not exceed positive")
        return self


class AdaptiveConfig(Section):
    """A²S-Det's self-adaptive selection. The `balanced` threshold is its AT."""

    kind: Literal["adaptive"]
    min_upright_iou: Share = 0.6  # of a candidate
    threshold: Literal["balanced", "mean_std"] = "balanced"
    rescue: bool = True  # an object without positives takes its best anchors


AssignerConfig = Annotated[MaxIoUConfig | AdaptiveConfig, Field(discriminator="kind")]
