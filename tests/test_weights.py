import numpy as np
import pytest
import safetensors.numpy

from jdet_ses.config.loading import load_config
from jdet_ses.data.imagenet import ImageFolders
from jdet_ses.engine.build import build_model
from jdet_ses.engine.evaluate import classify_images, score_classifier
from jdet_ses.engine.predict import ImageClassifier
from jdet_ses.engine.weights import initialize
from jdet_ses.errors import CheckpointError


def model_of(name, classes, *overrides):
    return build_model(load_config(name, overrides).model, classes)


@pytest.fixture(scope="module")
def resnet26_file(tmp_path_factory):
    """A file with torchvision's names and layouts, and the arrays that it came from."""
    variables = model_of("imagenet/resnet50", 10, "model.backbone.depth=26").state_dict()
    ours = {name: var.numpy() + 1 for name, var in variables.items()}
    theirs = {"bn1.num_batches_tracked": np.array(5)}
    for name, array in ours.items():
        moved = array.transpose(0, 3, 1, 2).copy() if array.ndim == 4 else array
        theirs[name.removeprefix("backbone.")] = moved
    theirs["fc.weight"] = theirs["fc.weight"].reshape(10, -1)
    path = tmp_path_factory.mktemp("weights") / "resnet26.safetensors"
    safetensors.numpy.save_file(theirs, path)
    return str(path), ours


def test_a_public_resnet_fills_all_but_the_ses_layers(resnet26_file):
    path, arrays = resnet26_file
    model = model_of("dota/s2anet_ses", 2, "model.backbone.depth=26")
    filled, variables = initialize(model, path, ["a", "b"]), model.state_dict()
    assert filled == [name for name in variables if "backbone." in name and ".ses." not in name]
    for name in filled:
        np.testing.assert_array_equal(variables[name].numpy(), arrays[name])
    assert model.backbone.conv1.weight.is_stop_grad()
    assert not model.backbone.layer2[0].conv1.weight.is_stop_grad()


def test_a_public_resnet_fills_deformable_convs_but_not_their_offsets(resnet26_file):
    model = model_of("dota/gliding_dcnv2", 2, "model.backbone.depth=26", "model.width=32")
    left = model.state_dict().keys() - set(initialize(model, resnet26_file[0], ["a", "b"]))
    offsets = {f"backbone.layer4.0.offsets.{part}" for part in ("weight", "bias")}
    assert {name for name in left if name.startswith("backbone.")} == offsets


@pytest.mark.parametrize(("classes", "kept"), [(10, True), (3, False)])
def test_the_classifier_is_kept_only_if_it_fits(resnet26_file, classes, kept):
    model = model_of("imagenet/resnet50", classes, "model.backbone.depth=26")
    assert ("fc.weight" in initialize(model, resnet26_file[0], "x" * classes)) == kept


def test_weights_of_another_network_change_nothing(resnet26_file):
    model = model_of("imagenet/resnet50", 10)
    before = model.backbone.conv1.weight.numpy()
    with pytest.raises(CheckpointError, match=r"resnet26.safetensors does not fit.*layer1\.1"):
        initialize(model, resnet26_file[0], "x" * 10)
    np.testing.assert_array_equal(model.backbone.conv1.weight.numpy(), before)


@pytest.mark.parametrize("precision", ["fp32", "auto"])
def test_public_resnet50_classifies_imagenet(real_data, precision):
    config = load_config("imagenet/resnet50")
    lines = (real_data / "imagenet_1k_sample/synsets.txt").read_text().splitlines()
    synsets = [line.split()[0] for line in lines]
    model = build_model(config.model, 1000, precision)
    initialize(model, "timm/resnet50.tv_in1k", synsets)
    classifier = ImageClassifier(model, config, synsets)
    images = ImageFolders(
        real_data, "imagenet_1k_sample", config.data, augment=False, class_names=synsets
    )
    score = score_classifier(classifier, classify_images(classifier, images, range(len(images))))
    print(f"top-1 in {model.backbone.dtype}: {score.top1} of {score.images}")
    assert score.top1 > 0.8
