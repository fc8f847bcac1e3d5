"""MMRotate's S²ANet and Gliding Vertex, from its own configs, changed to match ours."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import mmrotate
import torch
from mmengine import Config, ConfigDict
from mmrotate.registry import MODELS
from mmrotate.utils import register_all_modules

register_all_modules()

Weights = dict[str, torch.Tensor]

_ANY_OVERLAP = 1e-9  # at 0, an object that overlaps no anchor would claim them all
_RENAMES = {  # from our variables' names
    r"fpn\.lateral\.(\d)": r"neck.lateral_convs.\1.conv",
    r"fpn\.output\.(\d)": r"neck.fpn_convs.\1.conv",
    r"fpn\.extra\.(\d)": lambda found: f"neck.fpn_convs.{int(found[1]) + 3}.conv",
    r"fam_": "bbox_head_init.",
    r"odm_": "bbox_head_refine.0.",
    r"align\.": "bbox_head_refine.0.feat_refine_module.deform_conv.",
    r"orient\.": "bbox_head_refine.0.or_conv.",
    r"(bbox_head.*)\.box\.conv(\d)": lambda found: f"{found[1]}.reg_convs.{int(found[2]) - 1}.conv",
    r"(bbox_head.*)\.class\.conv(\d)": lambda found: (
        f"{found[1]}.cls_convs.{int(found[2]) - 1}.conv"
    ),
    r"(bbox_head.*)\.box\.output": r"\1.retina_reg",
    r"(bbox_head.*)\.class\.output": r"\1.retina_cls",
    r"rpn\.conv": "rpn_head.rpn_conv",
    r"rpn\.objectness": "rpn_head.rpn_cls",
    r"rpn\.box": "rpn_head.rpn_reg",
    r"head\.fc(\d)": lambda found: f"roi_head.bbox_head.shared_fcs.{int(found[1]) - 1}",
    r"head\.score": "roi_head.bbox_head.fc_cls",
    r"head\.box": "roi_head.bbox_head.fc_reg",
    r"head\.offsets": "roi_head.bbox_head.fc_fix",
    r"head\.obliquity": "roi_head.bbox_head.fc_ratio",
}


def build(ours: Mapping[str, Any], weights: Weights) -> tuple[torch.nn.Module, Weights]:
    """The model that matches the `model` section of our config, and our weights in its terms."""
    if ours["kind"] == "s2anet":
        return _s2anet(), _renamed(weights)
    return _gliding(ours), _renamed(_gliding_weights(weights))


def keep_ties(model: torch.nn.Module) -> None:
    """Let the anchors that hold a small object whole tie for it, as they do in ours.

    Their IoUs are equal but for rounding, so MMRotate gives the object an arbitrary few of them.
    """

    def levelled(calculator: Callable[..., torch.Tensor], *boxes: Any) -> torch.Tensor:
        ious = calculator(*boxes)
        best = ious.amax(dim=1, keepdim=True)
        return torch.where(ious > best * (1 - 1e-5), best, ious)

    for part in model.modules():
        if assigner := getattr(part, "assigner", None):
            assigner.iou_calculator = partial(levelled, assigner.iou_calculator)


def _s2anet() -> torch.nn.Module:
    config = _shipped("s2anet/s2anet-le135_r50_fpn_1x_dota.py")
    _centre_on_cells(config.bbox_head_init.anchor_generator)
    config.bbox_head_init.anchor_generator.angle_version = None  # would turn the squares by 90°
    for head in config.bbox_head_init, *config.bbox_head_refine:
        head.loss_bbox.beta = 1 / 9
    for stage in config.train_cfg.init, *config.train_cfg.refine:
        stage.assigner.min_pos_iou = _ANY_OVERLAP
    model = MODELS.build(config)
    coder = model.bbox_head_refine[0].bbox_coder
    decode = coder.decode  # with a `max_shape`, it moves centres into the image
    coder.decode = lambda anchors, deltas, max_shape=None: decode(anchors, deltas)
    for name in "retina_cls", "retina_reg":  # no config value makes these 1×1
        conv = getattr(model.bbox_head_init, name)
        setattr(model.bbox_head_init, name, torch.nn.Conv2d(conv.in_channels, conv.out_channels, 1))
    return model


def _gliding(ours: Mapping[str, Any]) -> torch.nn.Module:
    config = _shipped("gliding_vertex/gliding-vertex-qbox_r50_fpn_1x_dota.py")
    _centre_on_cells(config.rpn_head.anchor_generator)
    config.train_cfg.rpn.assigner.min_pos_iou = _ANY_OVERLAP
    config.train_cfg.rcnn.sampler.num = ours["sampled_rois"]
    for proposals in config.train_cfg.rpn_proposal, config.test_cfg.rpn:
        proposals.update(nms_pre=ours["candidates"], max_per_img=ours["proposals"])
    config.test_cfg.rcnn.nms.iou_threshold = ours["nms_iou"]
    config.roi_head.bbox_roi_extractor.roi_layer.update(sampling_ratio=2, aligned=False)
    config.roi_head.bbox_head.loss_bbox.beta = 1 / 3
    config.roi_head.bbox_head.bbox_coder.clip_border = False
    return MODELS.build(config)


def _shipped(name: str) -> ConfigDict:
    config = Config.fromfile(Path(mmrotate.__file__).parent / ".mim/configs" / name).model
    config.backbone.init_cfg = None
    return config


def _centre_on_cells(anchors: ConfigDict) -> None:
    anchors.centers = [((stride - 1) / 2,) * 2 for stride in anchors.strides]


def _gliding_weights(weights: Weights) -> Weights:
    """The background comes last, pooled channels come first, and one regression serves all."""
    changed, classes = dict(weights), len(weights["head.obliquity.bias"])
    for name, weight in weights.items():
        if name.startswith("head.score."):
            changed[name] = weight.roll(-1, 0)
        elif name.startswith(("head.box.", "head.offsets.", "head.obliquity.")):
            changed[name] = weight.chunk(classes)[0]
        elif name == "head.fc1.weight":
            changed[name] = weight.reshape(len(weight), 7, 7, -1)
    return changed


def _renamed(weights: Weights) -> Weights:
    def rename(name: str) -> str:
        for pattern, replacement in _RENAMES.items():
            name = re.sub(f"^{pattern}", replacement, name)
        return name

    return {rename(name): weight for name, weight in weights.items()}
