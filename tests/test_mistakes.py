"""Why mAP is 0, confusion matrices, the worst mistakes, and the report that shows them."""

import json
import re
from html import unescape
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
from commands import as_json, invoke, mistake
from matplotlib.figure import Figure
from scores import score_detections

from jdet_ses.data.detections.detection_files import write_detections
from jdet_ses.data.pixels.images import read_image, write_image
from jdet_ses.metrics.classification import outcomes_of, score_outcomes
from jdet_ses.metrics.mistakes import WORST, review
from jdet_ses.metrics.pairing import pair_up
from jdet_ses.reports.close_ups import Source, close_up
from jdet_ses.reports.mistake_plots import MOST_ROWS, pooled_counts, precision_recall
from jdet_ses.reports.plots import save_figure
from jdet_ses.reports.tables import format_score
from jdet_ses.structures import Annotations, ClassDetections, Window

NAMES = ["oil tank", "péniche", "船舶", "a/b", "$x$", "<b>", "=1+1", "_hidden"]


def box(left, width=20, top=40):
    return [left, top, left + width, top, left + width, top + 20, left, top + 20]


def labelled(*objects, difficult=None):
    polygons = np.array([polygon for _, polygon in objects], float).reshape(-1, 8)
    flags = np.array(difficult or [0] * len(objects), int)
    return Annotations(polygons, tuple(name for name, _ in objects), flags)


def found(*detections, image="P1"):
    scores, polygons = [score for score, _ in detections], [shape for _, shape in detections]
    images = np.array([image] * len(scores), str)
    return ClassDetections(images, np.array(scores), np.array(polygons, float).reshape(-1, 8))


SHIP, HIT = ("ship", box(0)), (0.9, box(0))
ZEROS = {
    "no objects": ({"ship": found(HIT)}, labelled(), "no_labels", None, "have no objects"),
    "all difficult": ({}, labelled(SHIP, difficult=[1]), "no_labels", None, "only difficult"),
    "empty files": ({"ship": found()}, labelled(SHIP), "no_detections", None, "min_score"),
    "other names": ({"0": found(HIT)}, labelled(SHIP), "no_shared_classes", None, "'0'.*'ship'"),
    "other images": (
        {"ship": found(HIT, image="sea")},
        labelled(SHIP),
        "no_shared_images",
        None,
        "'sea'.*'P1'",
    ),
    "swapped": (
        {"ship": found((0.9, box(50))), "van": found(HIT)},
        labelled(SHIP, ("van", box(50))),
        "wrong_classes",
        0,
        "'ship' on 'van'",
    ),
    "difficult found": (
        {"ship": found(HIT)},
        labelled(SHIP, ("ship", box(50)), difficult=[1, 0]),
        "only_difficult",
        1,
        "marked difficult",
    ),
    "loose": ({"ship": found((1, box(0, 50)))}, labelled(SHIP), "no_overlap", 0.4, "is 0.400"),
    "grazing": ({"ship": found((1, box(19, 81)))}, labelled(SHIP), "no_overlap", 0.01, "is 0.010"),
    "normalised": (
        {"ship": found((1, np.divide(box(0), 100)))},
        labelled(SHIP),
        "no_overlap",
        0,
        "detections' coordinates look normalised",
    ),
}


@pytest.mark.parametrize("case", ZEROS)
def test_a_map_of_zero_is_explained(case):
    detections, objects, cause, best_iou, words = ZEROS[case]
    score = score_detections(detections, {"P1": objects, "sea": labelled()})
    diagnosis = json.loads(json.dumps(score.as_json()))["diagnosis"]
    assert not score.map
    assert (diagnosis["cause"], diagnosis["best_iou"]) == (cause, best_iou)
    assert re.search(words, diagnosis["message"]) and diagnosis["message"] in format_score(score)


def test_an_unknown_class_scores_zero_and_is_named():
    score = score_detections({"ship": found(HIT)}, {"P1": labelled(SHIP, ("van", box(50)))})
    assert (score.map, score.diagnosis) == (0.5, None)
    assert "so AP 0: van." in format_score(score)


@pytest.fixture
def pairing():
    ships = [("ship", box(left)) for left in range(0, 800, 100)]
    objects = labelled(*ships, ("van", box(800)), ("van", box(900)), difficult=[0] * 9 + [1])
    hits = [(0.5, box(left)) for left in (0, 100, 200, 300)]
    wrong = [(0.9, box(800)), (0.8, box(400, 50)), (0.7, box(2000)), (0.5, box(1))]
    weak = [(0.2, box(3000))] * 9 + [(0.1, box(500))]
    return pair_up(
        {"ship": found(*hits, *wrong, *weak), "van": found((1, box(900)))}, {"P1": objects}
    )


def test_every_object_and_detection_has_one_cell_of_the_matrix(pairing):
    reviewed = review(pairing)
    names, counts = pooled_counts(reviewed.confusion, background=True)
    assert (reviewed.min_score, names) == (0.5, ["ship", "van", "(background)"])
    assert counts.tolist() == [[4, 0, 4], [1, 0, 0], [3, 0, 0]]
    assert (reviewed.precision, reviewed.recall) == ({"ship": 0.5}, {"ship": 0.5, "van": 0})


def test_mistakes_come_worst_first_with_their_reasons(pairing):
    reviewed = review(pairing)
    assert [(miss.polygon[0], miss.reason) for miss in reviewed.misses] == [
        (600, "not detected"),
        (800, "taken for ship"),
        (700, "not detected"),
        (400, "best IoU 0.40"),
        (500, "found only at score 0.10"),
    ]
    assert [(alarm.score, alarm.reason) for alarm in reviewed.false_alarms] == [
        (0.9, "labelled as van"),
        (0.8, "best IoU 0.40"),
        (0.7, "no label of its class here"),
        (0.5, "a duplicate"),
    ]


def test_a_crowd_does_not_hide_the_other_misses():
    crowd = labelled(*[("ship", box(50 * index, 30)) for index in range(100)])
    misses = review(pair_up({}, {"port": crowd, "P1": labelled(SHIP, ("van", box(50)))})).misses
    assert len(misses) == WORST
    assert [(miss.image, miss.class_name) for miss in misses[:3]] == [
        ("port", "ship"),
        ("P1", "van"),
        ("P1", "ship"),
    ]


def test_the_area_under_a_drawn_curve_is_the_area_ap(pairing):
    recall, precision = precision_recall(pairing, review(pairing)).axes[0].lines[0].get_data()
    assert np.diff(recall) @ precision[1:] == pytest.approx((4 * 4 / 7 + 5 / 18) / 8)


def test_a_thousand_classes_keep_their_worst_confusions_in_view():
    labels = np.arange(3000) % 1000
    logits = np.eye(1000)[np.where(labels == 900, 17, labels)]
    outcomes = outcomes_of(logits, labels)
    score = score_outcomes(outcomes, tuple(f"n{label}" for label in range(1000)), "")
    names, counts = pooled_counts(score.confusion, background=False)
    assert (len(names), names[:2], names[-1]) == (MOST_ROWS, ["n900", "n17"], "(977 others)")
    assert (counts[0, 1], counts.sum(), counts.trace() / 3000) == (3, 3000, score.top1)


@pytest.mark.filterwarnings("ignore:Dataset has no geotransform")
def test_a_close_up_is_cut_from_a_window_of_a_huge_16_bit_scene(tmp_path):
    size = {"width": 40_000, "height": 40_000, "count": 1, "dtype": "uint16"}
    with rasterio.open(tmp_path / "a.tif", "w", tiled=True, sparse_ok=True, **size) as scene:
        scene.write(
            np.full((1, 20, 20), 2000, np.uint16), window=((20_040, 20_060), (30_500, 30_520))
        )
    pairing = pair_up({}, {"a": labelled(("ship", box(500)), ("ship", box(5000, 10)))})
    source = Source(tmp_path / "a.tif", Window(30_000, 20_000, 1000, 1000))
    inside, outside = (close_up(source, miss, pairing, 0) for miss in review(pairing).misses)
    assert outside is None
    assert inside[144, 144].min() > 200 and inside[20, 20].max() == 0
    assert inside[144, 114].tolist() == [255, 40, 40]


@pytest.fixture
def split(tmp_path):
    """Each class has one object that is found, one that is missed, and a false alarm."""
    lines, detections = [], {}
    for row, name in enumerate(NAMES):
        hit, miss, alarm = (box(left, top=30 * row) for left in (10, 110, 210))
        lines += [f"{' '.join(map(str, corners))} {name} 0\n" for corners in (hit, miss)]
        detections[name] = found((0.8, hit), (0.9, alarm))
    write_detections(tmp_path / "found", detections)
    write_image(tmp_path / "val/images/P1.png", np.full((240, 240, 3), 90, np.uint8))
    (tmp_path / "val/labelTxt").mkdir()
    (tmp_path / "val/labelTxt/P1.txt").write_text("".join(lines), encoding="utf-8")
    return tmp_path


@pytest.mark.filterwarnings("error::UserWarning")
def test_score_writes_a_report_in_which_names_stay_text(split):
    arguments, out = ("score", split / "found", "--labels", split / "val/labelTxt"), split / "out"
    result = as_json(*arguments, "--out", out)
    assert result == as_json(*arguments) | {"report": str(out / "evaluation.html")}
    html = (out / "evaluation.html").read_text(encoding="utf-8")
    assert "<b>" not in html
    assert all(f"{name}: not detected" in unescape(html) for name in NAMES)
    for chart in ("ap", "precision-recall", "confusion"):
        texts = ElementTree.parse(out / f"evaluation/{chart}.svg").findall(".//{*}text")
        assert {text.text for text in texts} >= set(NAMES)
    linked = {out / source for source in re.findall(r'(?:src|href)="([^"]+)"', html)}
    assert linked == set((out / "evaluation").iterdir()) and len(linked) == 6 + 2 * len(NAMES)
    stored = json.loads((out / "evaluation.json").read_bytes())
    assert {"labelled": None, "predicted": "船舶", "count": 1} in stored["confusion"]

    moved = (split / "val/images").rename(split / "elsewhere")
    assert invoke(*arguments, "--out", out).stdout.endswith("evaluation.html\n")
    assert "P1 at (120, 10)" in (out / "evaluation.html").read_text(encoding="utf-8")
    assert not list(out.glob("evaluation/*.jpg"))
    as_json(*arguments, "--out", out, "--images", moved)
    assert linked == set((out / "evaluation").iterdir())


def test_score_says_when_no_image_name_is_shared(split):
    (split / "val/labelTxt/P1.txt").rename(split / "val/labelTxt/Q1.txt")
    (split / "val/images/P1.png").rename(split / "val/images/Q1.png")
    message = mistake("score", split / "found", "--labels", split / "val")
    assert "share no image name with the labels, such as 'Q1'" in message


def test_letters_that_no_font_has_are_still_told_apart(tmp_path):
    pictures = []
    for name in ("\U000f0001", "\U000f0002"):
        figure = Figure(figsize=(2, 1), layout="constrained")
        figure.subplots().set_yticks([0], [name])
        save_figure(figure, tmp_path / "a.png")
        pictures.append(read_image(tmp_path / "a.png"))
    assert (pictures[0] != pictures[1]).any()
