"""HRSC2016's XML for each image. Every object is a `ship`, as in its usual, level 1 task."""

from pathlib import Path

from jdet_ses.data.formats.documents import read_xml
from jdet_ses.data.formats.entries import Entry, Labels
from jdet_ses.data.formats.image_sets import listed_entries
from jdet_ses.data.formats.listing import Listing
from jdet_ses.data.formats.shapes import numbers, turned_box

_BOX = ("mbox_cx", "mbox_cy", "mbox_w", "mbox_h", "mbox_ang")


def find(listing: Listing) -> list[Entry]:
    return listed_entries(listing, listing.xml_files("HRSC_Image"), _read)


def _read(file: Path, labels: Labels) -> None:
    root = read_xml(file)
    labels.claim_size(root.findtext("Img_SizeWidth"), root.findtext("Img_SizeHeight"))
    for node in root.all("HRSC_Objects/HRSC_Object"):
        with labels.at(f"{file}:{node.line}"):
            box = turned_box(*numbers(map(node.value, _BOX)))
            labels.add(box, "ship", node.value("difficult", "0"))
