"""The `model.backbone` section of a config."""

from typing import Annotated, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from jdet_ses.config.section import Section, Width


class SESConfig(Section):
    """The attention layers, and the RNM before each."""

    layer: Literal["ses", "sa"] = "ses"  # SA is SAN's layer: positions instead of the embedding ζ
    r2: PositiveInt = 16
    r3: Literal[1, 2, 4, 8] = 8
    shared_embedding: bool = False
    noise_variance: NonNegativeFloat = 0.0  # the paper's r; at 0, RNM is a batch norm
    noisy: tuple[Literal["q", "k", "v"], ...] = ("q", "k")


class ResNetConfig(Section):
    kind: Literal["resnet"]
    depth: Literal[26, 38, 50, 101] = 50
    ses: SESConfig | None = None  # attention layers in the last stage
    deformable_stages: int = Field(0, ge=0, le=3)  # DCNv2 in this many of the last stages

    @model_validator(mode="after")
    def _one_kind_of_last_stage(self) -> Self:
        if self.ses is not None and self.deformable_stages:
            raise ValueError("ses and deformable_stages both replace the last stage; set only one")
        return self


class SESNetConfig(Section):
    kind: Literal["ses_net"]
    depth: Literal[10, 15, 19] = 10
    widths: tuple[Width, Width, Width, Width, Width] = (64, 256, 512, 1024, 2048)
    ses: SESConfig = SESConfig()


BackboneConfig = Annotated[ResNetConfig | SESNetConfig, Field(discriminator="kind")]
