"""The `model` section of a config."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from jdet_ses.config.section import Section, Share

Width = Annotated[int, Field(gt=0, le=8192, multiple_of=32)]


class SESConfig(Section):
    """The SES layers, and the RNM before each."""

    r2: PositiveInt = 16
    r3: Literal[1, 2, 4, 8] = 8
    shared_embedding: bool = False
    noise_variance: NonNegativeFloat = 0.0  # the paper's r; at 0, RNM is a batch norm
    noisy: tuple[Literal["q", "k", "v"], ...] = ("q", "k")


class ResNetConfig(Section):
    kind: Literal["resnet"]
    depth: Literal[26, 38, 50, 101] = 50
    ses: SESConfig | None = None  # SES layers in the last stage


class SESNetConfig(Section):
    kind: Literal["ses_net"]
    depth: Literal[10, 15, 19] = 10
    widths: tuple[Width, Width, Width, Width, Width] = (64, 256, 512, 1024, 2048)
    ses: SESConfig = SESConfig()


BackboneConfig = Annotated[ResNetConfig | SESNetConfig, Field(discriminator="kind")]


class ClassifierConfig(Section):
    kind: Literal["classifier"]
    backbone: BackboneConfig
    label_smoothing: Share = 0.1


class S2ANetConfig(Section):
    kind: Literal["s2anet"]
    backbone: BackboneConfig
    freeze: bool = True  # the stem, the first stage and most batch norms' statistics
    width: Width = 256  # of the pyramid and the head
    anchor_scale: PositiveFloat = 4.0  # an anchor's side, in strides
    head_init: Literal["he"] | PositiveFloat = 0.01  # a rule, or a normal's deviation
    min_score: Share = 0.05
    nms_iou: Share = 0.1  # within a tile
    merge_iou: Share = 0.1  # between tiles
    max_detections: PositiveInt = 2000  # in a tile


ModelConfig = Annotated[ClassifierConfig | S2ANetConfig, Field(discriminator="kind")]
