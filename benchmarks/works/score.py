"""`jdet-ses score` against the DOTA devkit, each as a whole process."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from harness.bench import Bench
from harness.checks import Check
from harness.race import Entry, enter
from harness.table import Row, Target
from harness.task import Arrays

from jdet_ses.data.detections.detection_files import write_detections
from jdet_ses.data.formats.dota_labels import DOTA_CLASSES, label_files, write_labels
from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.structures import Annotations, ClassDetections
from works.inputs import jittered, origin, random_boxes

PEER = "DOTA devkit"
_CLASSES = DOTA_CLASSES[:15]  # those of DOTA-v1.0
_OBJECTS, _GUESSES = 20, 3  # of a class in a generated scene, and detections of each
_EVALUATE = "import sys; from dotadevkit.evaluate import task1; task1.evaluate(*sys.argv[1:])"


def rows(bench: Bench) -> Iterator[Row]:
    root = bench.scoring or _generate(bench)
    detections, labels = root / "detections", root / "labelTxt"
    scenes = label_files(labels)
    command = ["-m", "jdet_ses", "score", detections, "--labels", labels, "--json"]
    ours = bench.ours("harness.commands:python", arguments=command)
    our_map = json.loads(str(ours.outputs["printed"]))["map"]

    def same(theirs: Arrays) -> Check:
        their_map = float(re.findall(r"^map: (\S+)", str(theirs["printed"]), re.MULTILINE)[0])
        return Check(abs(our_map - their_map) < 1e-4, f"mAP {our_map:.6f} and {their_map:.6f}")

    listing = bench.folder() / "scenes.txt"
    listing.write_text("\n".join(scenes))
    command = ["-c", _EVALUATE, detections / "Task1_{:s}.txt", labels / "{:s}.txt", listing]
    if (found := bench.peer("peers.versions:require", module="dotadevkit")).problem:
        entry = Entry(PEER, found)
    else:
        entry = enter(PEER, bench.peer("harness.commands:python", arguments=command), same)
    work = f"`score`, {len(scenes)} {origin(bench.scoring)} scenes, whole process"
    yield Row(work, ours, [entry], Target(faster=4), note="ours also scores nine more IoUs")


def _generate(bench: Bench) -> Path:
    root, rng = bench.folder(), np.random.default_rng(0)
    scenes = np.array([f"scene{index}" for index in range(bench.sizes.scenes)])
    shape = len(scenes), len(_CLASSES), _OBJECTS, 5
    boxes = random_boxes(rng, np.prod(shape[:3]), 2048, (10, 80)).reshape(shape)
    names = tuple(name for name in _CLASSES for _ in range(_OBJECTS))
    for scene, objects in zip(scenes, boxes, strict=True):
        annotations = Annotations(boxes_to_polygons(objects), names, np.zeros(len(names), int))
        write_labels(root / f"labelTxt/{scene}.txt", annotations)
    images, found = scenes.repeat(_OBJECTS * _GUESSES), {}
    for name, objects in zip(_CLASSES, boxes.swapaxes(0, 1), strict=True):
        guesses = jittered(rng, objects.reshape(-1, 5).repeat(_GUESSES, axis=0), 0.2)
        found[name] = ClassDetections(images, rng.random(len(images)), boxes_to_polygons(guesses))
    write_detections(root / "detections", found)
    return root
