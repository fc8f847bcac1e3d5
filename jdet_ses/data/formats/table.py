"""Every label format. A path is read by the first one that finds labels in it."""

from collections.abc import Callable
from typing import NamedTuple

from jdet_ses.data.formats import coco, cvat, dota, hrsc, labelme, vector, voc, yolo
from jdet_ses.data.formats.entries import Entry
from jdet_ses.data.formats.listing import Listing


class Format(NamedTuple):
    name: str
    find: Callable[[Listing], list[Entry]]


FORMATS = (
    Format("dota", dota.find_in_layout),
    Format("yolo", yolo.find),
    Format("cvat", cvat.find),
    Format("coco", coco.find),
    Format("voc", voc.find),
    Format("hrsc", hrsc.find),
    Format("labelme", labelme.find),
    Format("dota", dota.find_elsewhere),
    Format("vector", vector.find),
)
