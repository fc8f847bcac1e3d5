"""A config trains one model. A recipe is two of them: pretraining, then finetuning."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from jdet_ses.config.data import DotaConfig, ImageNetConfig
from jdet_ses.config.model import ModelConfig
from jdet_ses.config.section import Section
from jdet_ses.config.train import TrainConfig


class Config(Section):
    model: ModelConfig
    data: Annotated[ImageNetConfig | DotaConfig, Field(discriminator="kind")]
    train: TrainConfig

    @model_validator(mode="after")
    def _data_suits_the_model(self) -> Self:
        needed = "imagenet" if self.model.kind == "classifier" else "dota"
        if self.data.kind != needed:
            raise ValueError(f"model.kind {self.model.kind} needs data.kind {needed}")
        return self


class GeneratedConfig(Section):
    """The size of the data that a recipe generates when it is given none."""

    images_per_class: PositiveInt = 100
    scenes: PositiveInt = 200
    scene_size: int = Field(256, ge=128, le=4096)


class Recipe(Section):
    pretrain: Config
    finetune: Config
    generate: GeneratedConfig | None = None

    @model_validator(mode="after")
    def _stages_fit_together(self) -> Self:
        first, second = self.pretrain.model, self.finetune.model
        if first.kind != "classifier" or second.kind == "classifier":
            raise ValueError("pretrain must be a classifier, and finetune a detector")
        noise = {"ses": {"noise_variance", "noisy"}}
        shapes = [model.backbone.model_dump(exclude=noise) for model in (first, second)]
        if shapes[0] != shapes[1]:
            raise ValueError(
                "pretrain.model.backbone and finetune.model.backbone must be the same network, "
                f"but are {shapes[0]} and {shapes[1]}"
            )
        return self
