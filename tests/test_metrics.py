import json
import tracemalloc

import numpy as np
import pytest
import shapely
from scores import score_detections

from jdet_ses.data.detections.detection_files import read_detections
from jdet_ses.data.formats.dota_labels import label_files, read_labels
from jdet_ses.errors import DataError
from jdet_ses.geometry.boxes import boxes_to_polygons
from jdet_ses.metrics import matching
from jdet_ses.metrics.classification import outcomes_of
from jdet_ses.metrics.overlap import paired_iou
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


def test_the_mean_is_over_classes_with_objects_that_count():
    truth = {
        "P1": labelled(A, name="Storage Tank"),
        "P2": labelled(A, B, name="plane"),
        "P3": labelled(A, name="bridge", difficult=[1]),
    }
    score = score_detections({"storage-tank": ranked(A), "van": ranked(A)}, truth)
    ap = {"plane": 0, "bridge": None, "Storage Tank": 1, "van": None}
    assert score.as_json() == {
        **dict.fromkeys(["map", "map75", "map50_95", "map50_area"], 0.5),
        **dict.fromkeys(["ap", "ap75", "ap50_95", "ap50_area"], ap),
        "objects": {"plane": 2, "bridge": 0, "Storage Tank": 1, "van": 0},
        "protocol": score.protocol,
        "unknown_classes": ["plane"],
        "diagnosis": None,
    }


def test_without_objects_there_is_no_mean():
    score = score_detections({"ship": ranked(A)}, {"P1": labelled()})
    assert (score.map, score.map75, score.map50_95, score.map50_area) == (None,) * 4


@pytest.mark.parametrize("passed", range(10))
@pytest.mark.parametrize("nested", [False, True])
def test_an_iou_exactly_on_a_threshold_misses_it(passed, nested):
    width = 50 + 5 * passed
    if nested:
        right = 1 + width * 51 / 58
        found, objects = [1, 1, right, 1, right, 59, 1, 59], [0, 0, 85, 0, 85, 60, 0, 60]
    else:
        found, objects = box(0, width), box(0, 100)
    score = score_detections({"ship": ranked(found)}, {"P1": labelled(objects)})
    assert score.map50_95 == pytest.approx(passed / 10)
    assert score.map75 == (width > 75)


def test_a_loose_detection_leaves_its_object_to_a_tight_one():
    score = score_detections({"ship": ranked(box(0, 6), A)}, {"P1": labelled(A)})
    assert (score.map, score.map75) == (1, 0.5)


def test_a_loose_detection_of_a_difficult_object_is_false():
    truth = {"P1": labelled(A, B, difficult=[1, 0])}
    score = score_detections({"ship": ranked(box(0, 6), B)}, truth)
    assert (score.map, score.map75) == (1, 0.5)


def shapely_iou(a, b):
    a, b = (shapely.Polygon(np.reshape(corners, (4, 2))) for corners in (a, b))
    return a.intersection(b).area / a.union(b).area


def reference_ap(found, truth, name, threshold):
    """11-point and area AP, matching afresh, one detection and one object at a time."""
    objects = {
        image: [
            (polygon, flag)
            for polygon, label, flag in zip(each.polygons, each.names, each.difficult, strict=True)
            if label == name
        ]
        for image, each in truth.items()
    }
    count = sum(not flag for each in objects.values() for _, flag in each)
    taken, false, curve = set(), 0, []
    for row in sorted(range(len(found.scores)), key=lambda row: -found.scores[row]):
        image = found.images[row]
        ious = [shapely_iou(found.polygons[row], polygon) for polygon, _ in objects[image]]
        best = ious.index(max(ious)) if ious and max(ious) > threshold else None
        if best is not None and objects[image][best][1]:
            continue
        if best is None or (image, best) in taken:
            false += 1
        else:
            taken.add((image, best))
        curve.append((len(taken) / count, len(taken) / (len(taken) + false)))

    def best_precision(level):
        return max((precision for recall, precision in curve if recall >= level), default=0)

    area = reached = 0
    for recall, _ in curve:
        area += (recall - reached) * best_precision(recall)
        reached = recall
    return sum(best_precision(step * 0.1) for step in range(11)) / 11, area


def crowded_scenes(seed):
    """Overlapping objects, some difficult, and detections from tight to wild with tied scores."""
    rng = np.random.default_rng(seed)
    boxes = rng.uniform([0, 0, 15, 10, 0], [40, 40, 30, 20, 3], (36, 5))
    images, names = rng.choice(["P1", "P2", "P3"], 36), rng.choice(["ship", "plane"], 36)
    flags = rng.choice([0, 0, 0, 0, 1, 2], 36)
    truth = {
        image: Annotations(boxes_to_polygons(boxes[on]), tuple(names[on].tolist()), flags[on])
        for image in ("P1", "P2", "P3", "sea")
        for on in [images == image]
    }
    found = {}
    for name in ("ship", "plane"):
        rows = rng.choice(np.flatnonzero(names == name), 50)
        noise = rng.normal(size=(50, 5)) * [1, 1, 1, 1, 0.05] * rng.uniform(0.1, 2, (50, 1)) ** 2
        on = np.where(rng.random(50) < 0.1, "sea", images[rows])
        polygons = boxes_to_polygons(boxes[rows] + noise)
        found[name] = ClassDetections(on, rng.random(50).round(1), polygons)
    return found, truth


@pytest.mark.parametrize("seed", range(3))
def test_every_ap_equals_a_plain_loop(seed):
    found, truth = crowded_scenes(seed)
    expected = {"ap": {}, "ap75": {}, "ap50_95": {}, "ap50_area": {}}
    for name in found:
        thresholds = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95)
        points, areas = np.transpose(
            [reference_ap(found[name], truth, name, t) for t in thresholds]
        )
        assert points[0] > points[5] > points[9]
        for key, value in zip(
            expected, (points[0], points[5], points.mean(), areas[0]), strict=True
        ):
            expected[key][name] = value
    score = score_detections(found, truth).as_json()
    for key, ap in expected.items():
        assert score[key] == pytest.approx(ap, abs=1e-12)
        assert score[f"m{key}"] == pytest.approx(np.mean(list(ap.values())), abs=1e-12)


def polygon_pairs(case, count=400):
    rng = np.random.default_rng(0)
    if case == "grid":
        # Shared corners and edges, and concave and triangular shapes.
        pairs = rng.integers(4, size=(2, 10 * count, 8)).astype(float)
        return pairs[:, shapely.is_valid(shapely.polygons(pairs.reshape(2, -1, 4, 2))).all(axis=0)]
    boxes = rng.uniform([0, 0, 8, 8, 0], [25, 25, 30, 20, 3], (2, count, 5))
    if case == "sliver":
        boxes[..., 2:4] *= [20, 0.01]
    a, b = map(boxes_to_polygons, boxes)
    return {
        "random": (a, b),
        "sliver": (a, b),
        "reversed": (a, b.reshape(-1, 4, 2)[:, ::-1].reshape(-1, 8)),
        "nearly identical": (a, a + rng.normal(size=a.shape) * np.logspace(-9, 0, count)[:, None]),
        "far from the origin": (a + 30000, b + 30000),
        "tiny": (a * 1e-4, b * 1e-4),
    }[case]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "case",
    ["random", "grid", "sliver", "reversed", "nearly identical", "far from the origin", "tiny"],
)
def test_paired_iou_matches_shapely(case):
    a, b = polygon_pairs(case)
    expected = list(map(shapely_iou, a, b))
    np.testing.assert_allclose(paired_iou(a, b), expected, rtol=0, atol=1e-9, equal_nan=False)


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
    found, ious = matching.match_objects(
        polygons[:150], images[:150], polygons[150:], images[150:], 0.5
    )
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_allclose(ious, iou.max(axis=1) * (expected >= 0), atol=1e-9)


def test_a_detection_that_is_not_finite_hides_no_neighbour():
    polygons = np.array([[np.nan] * 8, B, box(0, np.inf), A])
    found, _ = matching.match_objects(
        polygons, np.zeros(4, int), np.array([A, B], float), np.zeros(2, int), 0.5
    )
    assert found.tolist() == [-1, 1, -1, 0]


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
    areas = {name: figures["ap_area"] for name, figures in devkit["classes"].items()}
    assert score.ap50_area == pytest.approx(areas, abs=1e-6)
    assert score.map50_area == pytest.approx(devkit["mAP_area"], abs=1e-6)


def top_k_hits(logits, labels, k):
    return np.count_nonzero(outcomes_of(logits, labels)[:, 2] <= k)


def test_top_k_counts_labels_among_the_best():
    logits = np.array([[3.0, 2, 1]] * 3)
    assert [top_k_hits(logits, np.arange(3), k) for k in (1, 2, 3, 5)] == [1, 2, 3, 3]


@pytest.mark.parametrize("k", [1, 5])
@pytest.mark.parametrize("row", [[0, 0, 0], [np.nan, 0, 1], [1, np.nan, 0], [np.nan] * 3])
def test_tied_or_nan_logits_never_hit(row, k):
    assert top_k_hits(np.array([row], float), np.array([0]), k) == 0


def test_a_tie_goes_against_the_label():
    assert [top_k_hits(np.array([[1.0, 1, 0]]), np.array([0]), k) for k in (1, 2)] == [0, 1]
