"""The jobs of MMRotate's detectors. `model` is that section of our config."""

from typing import Any

import torch
from harness.settings import Settings
from harness.task import Arrays, Task
from mmdet.structures import DetDataSample
from mmdet.structures.bbox import bbox2roi, bbox_cxcywh_to_xyxy, bbox_xyxy_to_cxcywh, get_box_tensor
from mmengine.structures import InstanceData
from mmrotate.structures.bbox import QuadriBoxes, RotatedBoxes, rbox2qbox

from peers import mmrotate_models, mmrotate_settings
from peers.tensors import as_arrays, install, read_tensors, sgd_step, standardized, task, to_nhwc

_LOSSES = {  # our name for each term, and the weight that MMRotate leaves out
    "loss_cls_init": ("fam_class", 1),
    "loss_bbox_init": ("fam_box", 1),
    "loss_cls_refine_0": ("odm_class", 1),
    "loss_bbox_refine_0": ("odm_box", 1),
    "loss_rpn_cls": ("rpn_class", 1),
    "loss_rpn_bbox": ("rpn_box", 1),
    "loss_cls": ("class", 1),
    "loss_bbox": ("box", 1),
    "loss_fix": ("offsets", 1),
    "loss_ratio": ("obliquity", 16),
}


def training(
    model: dict,
    weights: str,
    inputs: str,
    sgd: dict[str, Any],
    settings: dict,
    keep_ties: bool = False,
) -> Task:
    chosen = Settings(**settings)
    detector, images, samples = _prepare(model, weights, inputs, chosen, training=True)
    if keep_ties:
        mmrotate_models.keep_ties(detector)
    step = sgd_step(detector, sgd)

    def run() -> dict[str, torch.Tensor]:
        found = detector.loss(standardized(images, chosen), samples)
        losses = {
            name: weight * (sum(found[key]) if isinstance(found[key], list) else found[key])
            for key, (name, weight) in _LOSSES.items()
            if key in found
        }
        return losses | {"gradient norm": step(sum(losses.values()))}

    return task(run, chosen)


def detection(model: dict, weights: str, inputs: str, settings: dict) -> Task:
    chosen = Settings(**settings)
    detector, images, samples = _prepare(model, weights, inputs, chosen, training=False)

    @torch.no_grad()
    def run() -> list[InstanceData]:
        predicted = detector.predict(standardized(images, chosen), samples, rescale=False)
        return [sample.pred_instances.cpu() for sample in predicted]

    def outputs(found: list[InstanceData]) -> Arrays:
        joined = InstanceData.cat(found)
        shapes = get_box_tensor(joined.bboxes)
        polygons = rbox2qbox(shapes) if shapes.shape[1] == 5 else shapes
        return as_arrays({"polygons": polygons, "scores": joined.scores, "labels": joined.labels})

    return task(run, chosen, outputs)


@torch.no_grad()
def inner_values(model: dict, weights: str, inputs: str, ours: str, device: str) -> Arrays:
    """The pyramid and the heads' outputs in float32, laid out as ours are."""
    plain = Settings(device)
    detector, images, samples = _prepare(model, weights, inputs, plain, training=False)
    levels = detector.extract_feat(standardized(images, plain))
    values = {f"level {index}": to_nhwc(level) for index, level in enumerate(levels)}
    if model["kind"] == "s2anet":
        return as_arrays(values | _s2anet_heads(detector, levels))
    proposals = read_tensors(ours, device)["proposals"]
    return as_arrays(values | _gliding_heads(detector, levels, samples, proposals))


def _s2anet_heads(detector: torch.nn.Module, levels: tuple) -> dict[str, torch.Tensor]:
    fam, (refine,) = detector.bbox_head_init(levels), detector.bbox_head_refine
    odm = refine(refine.feature_refine(levels, detector.bbox_head_init.filter_bboxes(*fam)))
    return {
        f"{name} {part}": torch.cat([to_nhwc(level).flatten(1, 2) for level in by_level], 1)
        for name, stage in (("fam", fam), ("odm", odm))
        for part, by_level in zip(("logits", "deltas"), stage, strict=True)
    }


def _gliding_heads(
    detector: torch.nn.Module, levels: tuple, samples: list[DetDataSample], ours: torch.Tensor
) -> dict[str, torch.Tensor]:
    """The head reads our proposals, so that a swap in their order spoils nothing."""
    rois = bbox2roi([bbox_cxcywh_to_xyxy(boxes[:, :4]) for boxes in ours])
    found = detector.roi_head._bbox_forward(levels, rois)
    classes = found["cls_score"].shape[1] - 1
    heads = {
        "logits": found["cls_score"].roll(1, 1),
        "deltas": found["bbox_pred"].repeat(1, classes),
        "offsets": found["fix_pred"].repeat(1, classes),
        "obliquities": found["ratio_pred"].repeat(1, classes),
    }
    own = [get_box_tensor(image.bboxes) for image in detector.rpn_head.predict(levels, samples)]
    proposals = {"proposals": bbox_xyxy_to_cxcywh(torch.cat(own))}
    return proposals | {name: value.unflatten(0, ours.shape[:2]) for name, value in heads.items()}


def _prepare(
    model: dict, weights: str, inputs: str, settings: Settings, training: bool
) -> tuple[torch.nn.Module, torch.Tensor, list[DetDataSample]]:
    torch.manual_seed(0)
    detector, renamed = mmrotate_models.build(model, read_tensors(weights, "cpu"))
    install(detector, renamed, settings)
    detector.train(training)
    mmrotate_settings.apply(detector, settings)
    batch = read_tensors(inputs, settings.device)
    key, kind = ("boxes", RotatedBoxes) if model["kind"] == "s2anet" else ("polygons", QuadriBoxes)
    size, samples = tuple(batch["images"].shape[1:3]), []
    for shapes, labels in zip(batch[key], batch["labels"], strict=True):
        sample = DetDataSample(metainfo={"img_shape": size, "pad_shape": size})
        sample.gt_instances = InstanceData(
            bboxes=kind(shapes[labels >= 0].float()), labels=labels[labels >= 0].long()
        )
        samples.append(sample)
    return detector, batch["images"], samples
