import numpy as np
import pytest

from jdet_ses.config.loading import load_config
from jdet_ses.engine.build import build_model
from jdet_ses.engine.size import model_size
from jdet_ses.layers import state
from jdet_ses.layers.norm import BatchNorm
from jdet_ses.models.selection import Selection
from jdet_ses.runtime import jt
from jdet_ses.structures import Batch

SMALL_BACKBONES = [
    "{kind: resnet, depth: 26}",
    "{kind: resnet, depth: 26, ses: {noise_variance: 0.01}}",
    "{kind: ses_net, widths: [32, 32, 64, 64, 64], ses: {noise_variance: 0.01}}",
]


def detector(backbone, precision="fp32"):
    state.seed(0)
    overrides = [f"model.backbone={backbone}", "model.width=32"]
    return build_model(load_config("quick/s2anet", overrides).model, 3, precision)


def batch_of(boxes):
    """Two 96×160 images; the second has no objects."""
    images = np.random.default_rng(0).integers(0, 256, (2, 96, 160, 3), np.uint8)
    padded = np.zeros((2, max(len(boxes), 1), 5), np.float32)
    padded[0, : len(boxes)] = np.reshape(boxes, (-1, 5))
    return Batch(images, np.where(padded[..., 2] > 0, 1, -1).astype(np.int32), padded)


@pytest.mark.parametrize(
    ("name", "params", "shared", "giga_macs"),
    [
        ("ses_net10", 10_639_028, 10_534_804, 2.07),
        ("ses_net15", 14_228_046, 14_069_854, 2.90),
        ("ses_net19", 17_813_926, 17_601_910, 3.69),
        ("resnet50_ses", 19_464_488, 19_376_792, 3.86),
        ("resnet101_ses", 38_456_616, 38_368_920, 7.57),
        ("resnet50", 25_557_032, None, 4.09),
        ("resnet101", 44_549_160, None, 7.80),
    ],
)
def test_classifier_sizes(name, params, shared, giga_macs):
    size = model_size(load_config(f"imagenet/{name}"))
    assert size["params"] == size["backbone_params"] == params
    assert round(size["macs"] / 1e9, 2) == giga_macs
    if shared:
        config = load_config(f"imagenet/{name}", ["model.backbone.ses.shared_embedding=true"])
        assert model_size(config)["params"] == shared


def test_s2anet_sizes():
    model = build_model(load_config("dota/s2anet").model, 15)

    def count(variables):
        return sum(var.numel() for var in variables.values())

    assert count(state.learnable(model)) == 36_425_064
    assert count(state.learnable(model.fpn)) == 7_997_440
    assert count(state.learnable(model.fam_class)) == 1_184_015
    assert count(state.learnable(model)) - count(state.trainable(model)) == 225_344


def test_finetuning_keeps_batch_statistics_only_round_the_ses_layers():
    backbone = detector(SMALL_BACKBONES[1]).backbone
    norms = {name: part for name, part in backbone.named_modules() if isinstance(part, BatchNorm)}
    live = {name.removeprefix("layer4.0.") for name, norm in norms.items() if norm.uses_batch}
    assert live == {"bn1", "ses.gamma_norm1", "ses.gamma_norm2", "bn2"}
    before = state.trainable(backbone).keys()
    state.set_training(backbone, False)
    state.set_training(backbone, True)
    assert state.trainable(backbone).keys() == before
    assert {name.split(".")[0] for name in before} == {"layer2", "layer3", "layer4"}


@pytest.mark.parametrize("backbone", SMALL_BACKBONES)
def test_any_backbone_trains_every_trainable_weight(backbone):
    model = detector(backbone)
    boxes = [[40, 40, 30, 20, 0.3], [80, 48, 250, 230, 0], [80, 48, 500, 480, 0]]
    trainable = state.trainable(model)
    gradients = jt.grad(sum(model.loss(batch_of(boxes)).values()), list(trainable.values()))
    jt.sync(gradients)
    norms = dict(zip(trainable, (np.linalg.norm(g.numpy()) for g in gradients), strict=True))
    assert np.isfinite(list(norms.values())).all()
    assert [name for name, norm in norms.items() if norm == 0 and "bias" not in name] == []


def test_the_odm_losses_do_not_train_the_fam():
    model = detector(SMALL_BACKBONES[0])
    losses = model.loss(batch_of([[40, 40, 30, 20, 0.3]]))
    weights = [model.fam_box.output.weight, model.align.weight]
    fam, align = jt.grad(losses["odm_class"] + losses["odm_box"], weights)
    assert not fam.numpy().any() and align.numpy().any()


def test_a_batch_without_objects_has_only_class_losses():
    losses = detector(SMALL_BACKBONES[2]).loss(batch_of([]))
    assert losses["fam_box"].item() == losses["odm_box"].item() == 0
    assert 0 < losses["fam_class"].item() < 1 and 0 < losses["odm_class"].item() < 1


def test_selection_keeps_each_class_above_the_threshold_through_its_own_nms():
    boxes = np.float32([[10, 10, 8, 4, 0], [11, 10, 8, 4, 0], [50, 50, 8, 4, 0]])
    logits = np.float32([[2, 0], [3, -9], [-9, -2]])
    polygons, scores, labels = Selection(0.05, 0.1, 10)(
        [logits[:2], logits[2:]], [boxes[:2], boxes[2:]]
    )
    assert labels.tolist() == [0, 1, 1] and polygons[:, 0].tolist() == [7, 6, 46]
    np.testing.assert_allclose(scores, 1 / (1 + np.exp([-3, 0, 2])), rtol=1e-6)
    assert len(Selection(0.05, 0.1, 1)([logits], [boxes])[1]) == 1
    assert Selection(0.99, 0.1, 10)([logits], [boxes])[0].shape == (0, 8)
