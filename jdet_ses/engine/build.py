"""From a config to a model with fresh weights."""

from functools import partial

from jdet_ses.backbones.backbone import Backbone
from jdet_ses.backbones.resnet import ResNet
from jdet_ses.backbones.ses_net import SESNet
from jdet_ses.config.model import (
    BackboneConfig,
    ClassifierConfig,
    ModelConfig,
    ResNetConfig,
    S2ANetConfig,
    SESNetConfig,
)
from jdet_ses.layers.ses import SES
from jdet_ses.models.classifier import Classifier
from jdet_ses.models.s2anet import S2ANet
from jdet_ses.models.selection import Selection
from jdet_ses.runtime.precision import activation_dtype

Model = Classifier | S2ANet


def build_model(config: ModelConfig, classes: int, precision: str = "fp32") -> Model:
    backbone = build_backbone(config.backbone)
    backbone.dtype = activation_dtype(precision)
    match config:
        case ClassifierConfig():
            return Classifier(backbone, classes, config.label_smoothing)
        case S2ANetConfig():
            if config.freeze:
                backbone.freeze_for_finetuning()
            return S2ANet(
                backbone,
                classes,
                width=config.width,
                anchor_scale=config.anchor_scale,
                init=config.head_init,
                selection=Selection(config.min_score, config.nms_iou, config.max_detections),
            )


def build_backbone(config: BackboneConfig) -> Backbone:
    if config.ses is None:
        return ResNet(config.depth)
    make_ses = partial(SES, **config.ses.model_dump(exclude={"noise_variance"}))
    match config:
        case ResNetConfig():
            return ResNet(config.depth, make_ses, config.ses.noise_variance)
        case SESNetConfig():
            return SESNet(config.depth, config.widths, make_ses, config.ses.noise_variance)
