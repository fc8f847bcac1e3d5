"""Evaluation in parts, and on windows of scenes, with untrained tiny models."""

import numpy as np

from jdet_ses.config.loading import load_recipe
from jdet_ses.data.datasets import validation_images
from jdet_ses.data.pixels.images import write_image
from jdet_ses.engine.build import build_model
from jdet_ses.engine.evaluate import (
    classify_images,
    detect_scenes,
    evaluate,
    score_classifier,
    score_detector,
)
from jdet_ses.engine.predict import Detector, ImageClassifier
from jdet_ses.layers import state
from jdet_ses.structures import Annotations, Scene, Window

RECIPE = load_recipe("generated", ["finetune.model.min_score=0", "finetune.model.max_detections=9"])


def noise(rng, side):
    return rng.integers(0, 256, (side, side, 3), np.uint8)


def test_a_classifiers_parts_join_into_the_whole(tmp_path):
    state.seed(0)
    rng, config, names = np.random.default_rng(0), RECIPE.pretrain, ("a", "b", "c")
    for index in range(7):
        write_image(tmp_path / "val" / names[index % 3] / f"{index}.png", noise(rng, 64))
    classifier = ImageClassifier(build_model(config.model, 3), config, names)
    images = validation_images(tmp_path, config.data, names)
    parts = [classify_images(classifier, images, part) for part in ([4, 5, 6], [], range(4))]
    joined = score_classifier(classifier, np.concatenate(parts))
    whole = evaluate(classifier, tmp_path)
    assert joined == whole and whole.images == 7
    assert joined.confusion.as_json() == whole.confusion.as_json()


def test_a_window_is_scored_in_its_own_pixels(tmp_path):
    state.seed(0)
    config, pixels = RECIPE.finetune, noise(np.random.default_rng(0), 256)
    write_image(tmp_path / "a.png", pixels)
    detector = Detector(build_model(config.model, 1), config, ["ship"])
    scenes = []
    for name, (left, top) in {"west": (0, 30), "east": (128, 100)}.items():
        polygons = detector.predict(pixels[top : top + 128, left : left + 128]).polygons
        objects = Annotations(polygons, ("ship",) * len(polygons), np.zeros(len(polygons), int))
        scenes.append(Scene(name, tmp_path / "a.png", objects, Window(left, top, 128, 128)))
    found = detect_scenes(detector, scenes[1:]) | detect_scenes(detector, scenes[:1])
    assert score_detector(detector, found, scenes).score.map50_95 == 1
