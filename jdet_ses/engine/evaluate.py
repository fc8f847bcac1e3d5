"""Scores of trained models on their validation splits."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tqdm import tqdm

from jdet_ses.config.data import DotaConfig, ImageNetConfig
from jdet_ses.data.datasets import validation_images
from jdet_ses.data.detection_files import by_class
from jdet_ses.data.imagenet import ImageFolders
from jdet_ses.data.loader import ordered_batches
from jdet_ses.data.splits import read_split
from jdet_ses.engine.predict import Detector, ImageClassifier
from jdet_ses.engine.train import loader_workers
from jdet_ses.metrics.classification import ClassificationScore, top_k_hits
from jdet_ses.metrics.detection import DetectionScore, score_detections
from jdet_ses.structures import ClassDetections, Detections, Scene

_BATCH_SIZE = 32


def evaluate(
    trained: Detector | ImageClassifier, root: Path
) -> ClassificationScore | DetectionScore:
    data = trained.config.data
    if isinstance(trained, ImageClassifier):
        assert isinstance(data, ImageNetConfig)
        return score_classifier(trained, validation_images(root, data, trained.class_names))
    assert isinstance(data, DotaConfig)
    scenes = read_split(root, data.val_split)
    found = detect_all(trained, {scene.name: scene.image for scene in scenes})
    return score_scenes(by_class(found, trained.class_names), scenes)


def score_classifier(classifier: ImageClassifier, images: ImageFolders) -> ClassificationScore:
    data = classifier.config.data
    assert isinstance(data, ImageNetConfig)
    workers = loader_workers(classifier.config.train.workers)
    top1 = top5 = 0
    with tqdm(desc="Classifying", total=len(images), unit="image", mininterval=1) as bar:
        for batch in ordered_batches(images, _BATCH_SIZE, workers):
            logits, labels = classifier.run(batch.images), batch.labels[:, 0]
            top1 += top_k_hits(logits, labels, 1)
            top5 += top_k_hits(logits, labels, 5)
            bar.update(len(labels))
    protocol = (
        f"{len(classifier.class_names)} classes; one {data.image_size} px centre crop, "
        f"with the short side resized to {round(data.image_size / data.test_crop)}"
    )
    return ClassificationScore(top1 / len(images), top5 / len(images), len(images), protocol)


def detect_all(detector: Detector, images: Mapping[str, Path]) -> dict[str, Detections]:
    progress = tqdm(images.items(), desc="Detecting", unit="scene", mininterval=1)
    return {name: detector.predict(path) for name, path in progress}


def score_scenes(found: Mapping[str, ClassDetections], scenes: Sequence[Scene]) -> DetectionScore:
    return score_detections(found, {scene.name: scene.annotations for scene in scenes})
