"""Pascal VOC's XML for each image, with the rotated boxes of roLabelImg and of DIOR-R."""

from pathlib import Path

import numpy as np

from jdet_ses.data.formats.documents import Node, read_xml
from jdet_ses.data.formats.entries import Entry, Labels
from jdet_ses.data.formats.image_sets import listed_entries
from jdet_ses.data.formats.listing import Listing
from jdet_ses.data.formats.shapes import box_between, numbers, pairs, turned_box

_CORNERS = ("left_top", "right_top", "right_bottom", "left_bottom")


def find(listing: Listing) -> list[Entry]:
    files = listing.xml_files("annotation")
    # DIOR comes with upright boxes in one folder and rotated ones in another.
    oriented = [file for file in files if file.parent.name.lower().startswith("oriented")]
    return listed_entries(listing, oriented or files, _read)


def _read(file: Path, labels: Labels) -> None:
    root = read_xml(file)
    labels.claim_size(root.findtext("size/width"), root.findtext("size/height"))
    for node in root.all("object"):
        with labels.at(f"{file}:{node.line}"):
            labels.add(_points(node), node.value("name"), node.value("difficult", "0"))


def _points(node: Node) -> np.ndarray:
    for box in node.all("robndbox"):
        if box.find("x_left_top") is not None:
            return pairs(box.value(f"{axis}_{corner}") for corner in _CORNERS for axis in "xy")
        x, y, width, height, angle = numbers(map(box.value, ("cx", "cy", "w", "h", "angle")))
        if abs(angle) > 2 * np.pi + 1e-3:
            raise ValueError(f"the angle {angle:g} looks like degrees. Give it in radians.")
        return turned_box(x, y, width, height, angle)
    for box in (*node.all("polygon"), *node.all("bndbox")):
        if box.find("x1") is not None:
            first = int(box.find("x0") is None)
            corners = range(first, first + sum(child.tag[1:].isdigit() for child in box) // 2)
            return pairs(box.value(f"{axis}{corner}") for corner in corners for axis in "xy")
        ends = numbers(map(box.value, ("xmin", "ymin", "xmax", "ymax")))
        # CVAT's VOC export keeps a box's rotation among its attributes.
        turn = node.findtext("attributes/attribute[name='rotation']/value") or 0
        return box_between(*ends, *numbers([turn]))
    raise ValueError("the object has no <robndbox> or <bndbox>. Add one, or remove the object.")
