"""Why not one detection is right."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from jdet_ses.metrics.pairing import MIN_IOU, Pairing, Shapes

Cause = Literal[
    "no_labels",
    "no_detections",
    "no_shared_classes",
    "no_shared_images",
    "only_difficult",
    "wrong_classes",
    "no_overlap",
]

_NAMES_SHOWN = 5
_NORMALISED = 2  # coordinates that all lie below this are shares of the image, not pixels


@dataclass(frozen=True)
class Diagnosis:
    """`best_iou` is the highest of a detection with an object of its class, where it matters."""

    cause: Cause
    message: str
    best_iou: float | None = None


def diagnose(pairing: Pairing) -> Diagnosis:
    """The first reason that applies, for a pairing without a true detection."""
    objects, found = pairing.objects[~pairing.difficult], pairing.found
    if not len(objects):
        held = f"only difficult objects ({len(pairing.objects):,}), which do not count"
        return Diagnosis(
            "no_labels",
            f"There are no labels to find: the {len(pairing.image_names):,} images have "
            f"{held if len(pairing.objects) else 'no objects'}. Run `jdet-ses inspect` on them.",
        )
    if not len(found):
        return Diagnosis(
            "no_detections",
            "There are no detections. A model that has barely trained scores everything below its "
            "threshold: train it longer, or pass --set model.min_score=0.001 when detecting.",
        )
    if apart := _apart("class", pairing.class_names, found.labels, objects.labels):
        remedy = "Use the same names in both, or train on these classes."
        if not pairing.unknown_classes:
            remedy = "The objects' classes are known but never detected: train longer."
        return Diagnosis("no_shared_classes", f"{apart} {remedy}")
    if apart := _apart("image", pairing.image_names, found.images, objects.images):
        remedy = "Check that each label file belongs to the image of its name, or train longer."
        return Diagnosis("no_shared_images", f"{apart} {remedy}")
    return _misplaced(pairing, objects)


def _misplaced(pairing: Pairing, objects: Shapes) -> Diagnosis:
    found = pairing.found
    if pairing.ious.any():
        message = "The only objects that were found are marked difficult, and those do not count."
        return Diagnosis("only_difficult", message, float(pairing.ious.max()))
    best = _best_iou(found, objects)
    matches, _ = found.closest(objects, MIN_IOU, same_class=False)
    if len(rows := np.flatnonzero(matches >= 0)):
        said, labelled = found.labels[rows[0]], objects.labels[matches[rows[0]]]
        return Diagnosis(
            "wrong_classes",
            f"Every detection that covers an object ({len(rows):,}) has another class, such as "
            f"{pairing.class_names[said]!r} on {pairing.class_names[labelled]!r}. Within a class "
            f"the best IoU is {best:.3f}. Check the order of the class names, or train longer.",
            best,
        )
    advice = "Train longer, or check that both are corners in the whole image's pixels."
    for name, shapes in (("detections", found), ("labels", objects)):
        if (np.abs(shapes.polygons) < _NORMALISED).all():
            advice = f"The {name}' coordinates look normalised, and must be in pixels."
    return Diagnosis(
        "no_overlap",
        f"None of the {len(found):,} detections overlaps an object of its class enough: the best "
        f"IoU is {best:.3f}, and a match needs more than {MIN_IOU}. {advice}",
        best,
    )


def _best_iou(found: Shapes, objects: Shapes) -> float:
    """A high threshold rules out most pairs cheaply, so those are tried first."""
    for threshold in (0.2, 0.02, 0):
        if best := float(found.closest(objects, threshold, same_class=True)[1].max()):
            break
    return best


def _apart(kind: str, names: tuple[str, ...], found: np.ndarray, labelled: np.ndarray) -> str:
    """A sentence if the two use none of the same names, and otherwise nothing."""
    if np.isin(found, labelled).any():
        return ""
    return (
        f"Detections and labelled objects share no {kind} name. The detections have "
        f"{_some(names, found)}, and the objects have {_some(names, labelled)}."
    )


def _some(names: tuple[str, ...], indices: np.ndarray) -> str:
    used = np.unique(indices)
    rest = f" and {len(used) - _NAMES_SHOWN:,} more" if len(used) > _NAMES_SHOWN else ""
    return ", ".join(repr(names[index]) for index in used[:_NAMES_SHOWN]) + rest
