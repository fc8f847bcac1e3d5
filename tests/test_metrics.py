import json
import tracemalloc

import numpy as np
import pytest
import shapely

from jdet_ses.data.detection_files import read_detections
from jdet_ses.data.dota_labels import label_files, read_labels
from jdet_ses.errors import DataError
from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.metrics import matching
from jdet_ses.metrics.classification import top_k_hits
from jdet_ses.metrics.detection import score_detections
from jdet_ses.structures import Annotations, ClassDetections


def box(left, width=10):
    return [left, 0, left + width, 0, left + width, 10, left, 10]


def labelled(*polygons, name="ship", difficult=None):
    flags = np.array(difficult or [0] * len(polygons), int)
    return Annotations(np.array(polygons, float).reshape(-1, 8), (name,) * len(polygons), flags)


def ranked(*polygons, images=None, scores=None):
    return ClassDetections(
        np.array(images or ["P1"] * len(polygons), str),
        np.array(scores or range(len(polygons), 0, -1), float),
        np.array(polygons, float).reshape(-1, 8),
    )


A, B, MISS = box(0), box(100), box(-50)
TEN = [box(20 * index) for index in range(10)]
POINT, LINE, BOW_TIE = [5] * 8, [0, 0, 5, 5, 10, 10, 5, 5], [0, 0, 10, 10, 10, 0, 0, 10]
DART = [0, 0, 10, 0, 2, 2, 0, 10]

RULES = {
    "perfect": (ranked(A, B), labelled(A, B), 1),
    "empty file": (ranked(), labelled(A), 0),
    "half the recall passes six levels": (ranked(A), labelled(A, B), 6 / 11),
    "precision is the best at or beyond a level": (ranked(MISS, A, B), labelled(A, B), 2 / 3),
    "scores rank, not lines": (ranked(A, MISS, scores=[0.1, 0.9]), labelled(A), 1 / 2),
    "tied scores keep their order": (ranked(MISS, A, scores=[1, 1]), labelled(A), 1 / 2),
    "IoU of exactly 0.5 misses": (ranked(box(0, 20)), labelled(A), 0),
    "IoU just above 0.5 hits": (ranked(box(0, 19.999)), labelled(A), 1),
    "a duplicate is false": (ranked(A, A, B), labelled(A, B), (6 + 5 * 2 / 3) / 11),
    "a taken object is still the match": (ranked(A, A), labelled(A, box(1)), 6 / 11),
    "difficult is ignored, twice too": (ranked(B, B, A), labelled(A, B, difficult=[0, 1]), 1),
    "any flag is difficult": (ranked(A), labelled(A, B, difficult=[0, 2]), 1),
    "a closer difficult one wins": (ranked(A), labelled(box(1), A, difficult=[0, 1]), 0),
    "the first object wins a tie": (ranked(A), labelled(A, A, difficult=[1, 0]), 0),
    "recall 0.3 misses its level": (ranked(*TEN[:3]), labelled(*TEN), 3 / 11),
    "recall 0.4 meets its level": (ranked(*TEN[:4]), labelled(*TEN), 5 / 11),
    "recall 0.7 misses its level": (ranked(*TEN[:7]), labelled(*TEN), 7 / 11),
    "winding does not matter": (ranked([0, 0, 0, 10, 10, 10, 10, 0]), labelled(A), 1),
    "a concave quad is not its hull": (ranked(A, DART), labelled(DART), 1 / 2),
    "no area, no match": (ranked(POINT, LINE, A), labelled(POINT, LINE, A), 4 / 3 / 11),
    "crossed edges cover two triangles": (ranked(A, BOW_TIE), labelled(BOW_TIE), 1 / 2),
    "not finite, no match": (ranked([np.nan] * 8, box(0, np.inf), A), labelled(A), 1 / 3),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("rule", RULES)
def test_devkit_rule(rule):
    found, objects, expected = RULES[rule]
    assert score_detections({"ship": found}, {"P1": objects}).map == pytest.approx(expected)


def test_a_detection_on_an_image_without_objects_is_false():
    found = {"ship": ranked(A, A, images=["sea", "P1"])}
    assert score_detections(found, {"P1": labelled(A), "sea": labelled()}).map == 0.5


def test_the_mean_is_over_classes_with_objects_that_count(caplog):
    truth = {
        "P1": labelled(A, name="Storage Tank"),
        "P2": labelled(A, B, name="plane"),
        "P3": labelled(A, name="bridge", difficult=[1]),
    }
    score = score_detections({"storage-tank": ranked(A), "van": ranked(A)}, truth)
    assert score.as_json() == {
        "map": 0.5,
        "ap": {"plane": 0, "bridge": None, "Storage Tank": 1, "van": None},
        "objects": {"plane": 2, "bridge": 0, "Storage Tank": 1, "van": 0},
        "protocol": score.protocol,
    }
    assert "labelled classes: plane, bridge" in caplog.text


def test_without_objects_there_is_no_mean():
    assert score_detections({"ship": ranked(A)}, {"P1": labelled()}).map is None


@pytest.mark.parametrize(
    ("image", "remedy"),
    [
        ("P2", "same split"),
        ("P1__1.0__0___824", "jdet-ses merge"),
        ("p1.png", "Write it as 'P1'"),
        ("P1 0.9", "extra column"),
    ],
)
def test_an_image_without_a_label_file_is_refused(image, remedy):
    with pytest.raises(DataError, match=f"'{image}', which has no label file.*{remedy}"):
        score_detections({"ship": ranked(A, images=[image])}, {"P1": labelled(A)})


@pytest.mark.parametrize("pairs_at_once", [1, 500, 1 << 20])
def test_matching_equals_the_full_iou_matrix(monkeypatch, pairs_at_once):
    monkeypatch.setattr(matching, "PAIRS_AT_ONCE", pairs_at_once)
    rng = np.random.default_rng(0)
    polygons = boxes_to_polygons(rng.uniform([0, 0, 8, 8, 0], [15, 15, 30, 20, 3], (200, 5)))
    images = rng.integers(3, size=200)
    shapes = shapely.polygons(polygons.reshape(-1, 4, 2))
    a, b = shapes[:150, None], shapes[None, 150:]
    iou = shapely.area(shapely.intersection(a, b)) / shapely.area(shapely.union(a, b))
    iou *= images[:150, None] == images[150:]
    expected = np.where(iou.max(axis=1) > 0.5, iou.argmax(axis=1), -1)
    assert 20 < np.count_nonzero(expected >= 0) < 150
    found = matching.match_objects(polygons[:150], images[:150], polygons[150:], images[150:], 0.5)
    np.testing.assert_array_equal(found, expected)


def test_memory_does_not_grow_as_detections_times_objects(monkeypatch):
    monkeypatch.setattr(matching, "PAIRS_AT_ONCE", 1 << 14)
    polygons = [box(20 * index) for index in range(3000)]
    found, truth = {"ship": ranked(*polygons)}, {"P1": labelled(*polygons)}
    tracemalloc.start()
    try:
        assert score_detections(found, truth).map == 1
        assert tracemalloc.get_traced_memory()[1] < len(polygons) ** 2
    finally:
        tracemalloc.stop()


def test_real_detections_score_as_in_the_devkit(real_data):
    folder = real_data / "scoring"
    truth = {image: read_labels(path) for image, path in label_files(folder / "labelTxt").items()}
    score = score_detections(read_detections(folder / "detections"), truth)
    devkit = json.loads((folder / "devkit_ap.json").read_text())
    expected = {name: figures["ap07"] for name, figures in devkit["classes"].items()}
    assert score.ap == pytest.approx(expected, abs=1e-6)
    assert score.map == pytest.approx(devkit["mAP07"], abs=1e-6)


def test_top_k_counts_labels_among_the_best():
    logits = np.array([[3.0, 2, 1]] * 3)
    assert [top_k_hits(logits, np.arange(3), k) for k in (1, 2, 3, 5)] == [1, 2, 3, 3]


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("row", [[0, 0, 0], [np.nan, 0, 1], [1, np.nan, 0], [np.nan] * 3])
def test_tied_or_nan_logits_never_hit(row, k):
    assert top_k_hits(np.array([row], float), np.array([0]), k) == 0


def test_a_tie_goes_against_the_label():
    assert [top_k_hits(np.array([[1.0, 1, 0]]), np.array([0]), k) for k in (1, 2)] == [0, 1]
