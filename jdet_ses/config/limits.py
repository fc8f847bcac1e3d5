"""Bounds on what a config may ask for, far above real use. A checkpoint's config is anyone's."""

from pathlib import PureWindowsPath

from jdet_ses.config.backbone import SESNetConfig
from jdet_ses.config.data import DotaConfig
from jdet_ses.config.model import ClassifierConfig, GlidingConfig, ModelConfig, RetinaNetConfig

MAX_PARAMETERS = 10**9

_MAX_SCALES = 16
_SCALE_RANGE = 1 / 64, 16
_RESNET_CHANNELS = 2048
_ROI_CELLS = 7 * 7


def least_parameters(model: ModelConfig, classes: int) -> int:
    """A lower bound, from the largest of the layers that a config or the classes can enlarge."""
    backbone = model.backbone
    widths = backbone.widths if isinstance(backbone, SESNetConfig) else ()
    count = sum(width**2 // 2 for width in widths)  # a block in each stage
    if isinstance(model, ClassifierConfig):
        return count + classes * (widths[-1] if widths else _RESNET_CHANNELS)
    conv = 9 * model.width  # for each output of a 3×3 convolution
    count += 3 * conv * model.width  # the pyramid
    if isinstance(model, RetinaNetConfig):
        towers = 2 * model.tower_depth * model.width
        return count + conv * (towers + len(model.anchors.shapes) * (classes + 5))
    if isinstance(model, GlidingConfig):
        return count + model.head_width * (
            _ROI_CELLS * model.width + model.head_width + 10 * classes
        )
    return count + conv * (4 * model.width + classes)


def check_model(model: ModelConfig) -> None:
    if (count := least_parameters(model, 1)) > MAX_PARAMETERS:
        raise ValueError(
            f"model has at least {count:,} parameters, and the limit is {MAX_PARAMETERS:,}. "
            "Lower its widths"
        )


def check_scenes(data: DotaConfig) -> None:
    low, high = _SCALE_RANGE
    if len(data.scales) > _MAX_SCALES or not all(low <= scale <= high for scale in data.scales):
        raise ValueError(f"data.scales takes up to {_MAX_SCALES} scales from 1/64 to {high}")
    for split in (*data.train_splits, data.val_split):
        path = PureWindowsPath(split)  # which knows either slash, and drives
        if path.anchor or ".." in path.parts or "://" in split or not split.isprintable():
            raise ValueError(
                f"the split {split[:80]!r} must be a name inside the data set, such as val. "
                "Give the data set's folder as --data"
            )
