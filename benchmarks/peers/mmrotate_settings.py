"""Applies channels-last, bfloat16 and torch.compile to those parts of a detector that take them.

mmcv's deformable conv and RoIAlign need float32 in NCHW, and box geometry needs float32.
"""

from collections.abc import Callable
from typing import Any

import torch
from harness.settings import Settings
from mmcv.ops import DeformConv2d, RoIAlign
from mmdet.models.dense_heads import AnchorHead
from mmrotate.models.roi_heads.bbox_heads.gv_bbox_head import GVBBoxHead

from peers.tensors import autocast, layout


def apply(model: torch.nn.Module, settings: Settings) -> None:
    if settings.compile:  # the rest has shapes that depend on the data, or is bare convolutions
        model.backbone.compile(dynamic=False, options={"freezing": not model.training})
    model.extract_feat = autocast(settings)(model.extract_feat)
    for part in model.modules():
        if isinstance(part, AnchorHead | GVBBoxHead):
            part.forward = _giving_float32(autocast(settings)(part.forward))
        if isinstance(part, DeformConv2d):
            part.weight.data = part.weight.data.contiguous()
            part.register_forward_hook(
                lambda _, __, y: y.contiguous(memory_format=layout(settings))
            )
        if isinstance(part, DeformConv2d | RoIAlign):
            part.register_forward_pre_hook(lambda _, xs: tuple(x.float().contiguous() for x in xs))
    if hasattr(model, "roi_head"):
        model.roi_head.bbox_roi_extractor.register_forward_pre_hook(
            lambda _, inputs: (_in_float32(inputs[0]), *inputs[1:])
        )


def _giving_float32(forward: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *inputs: _in_float32(forward(*inputs))


def _in_float32(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        return value.to(torch.float32, memory_format=torch.contiguous_format)
    return type(value)(map(_in_float32, value))
