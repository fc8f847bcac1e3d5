import math
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest
from commands import as_json, invoke, mistake

from jdet_ses.config.data import DotaConfig, ImageNetConfig
from jdet_ses.config.loading import load_config
from jdet_ses.data.crops import CentreCrops, ObjectCrops
from jdet_ses.data.pixels.images import read_image, write_image
from jdet_ses.data.synthetic import generate_dota, generate_imagenet
from jdet_ses.data.trials import Move, Trial, draw_trials
from jdet_ses.engine.build import build_model
from jdet_ses.engine.checkpoint import Checkpoint, RunState, save_checkpoint
from jdet_ses.engine.equivariance import measure_equivariance
from jdet_ses.engine.masks import compare_masks, sampling_strides
from jdet_ses.engine.predict import Trained, load
from jdet_ses.errors import CheckpointError, DataError
from jdet_ses.geometry.transforms import (
    TRANSFORMATIONS,
    rotation,
    transform_image,
    transform_points,
)
from jdet_ses.layers import state
from jdet_ses.metrics.equivariance import Comparison, Masks, View, earth_movers_distances
from jdet_ses.reports.masks import mask_figure
from jdet_ses.runtime.arrays import to_var

SMALL = ["train.precision=fp32", "data.image_size=64"]
NARROW = [*SMALL, "model.backbone.widths=[32, 32, 64, 64, 64]"]
SHALLOW = [*SMALL, "model.backbone.depth=26"]
SYMMETRIES = {
    "identity": np.eye(2),
    "mirror": np.diag([-1.0, 1.0]),
    "upside down": np.diag([1.0, -1.0]),
    "quarter turn": rotation(90),
}
IMAGE = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
WINDOW = np.mgrid[-3:4, -3:4][::-1].reshape(2, 49).T.astype(float)
TAPS = np.mgrid[-1:2, -1:2][::-1].reshape(2, 9).T


def untrained(name, *overrides):
    config = load_config(name, overrides)
    state.seed(0)
    return Trained(build_model(config.model, 2), config, ("a", "b"))


def edit(trained, suffix, change):
    chosen = [var for name, var in trained.model.state_dict().items() if name.endswith(suffix)]
    assert chosen
    for var in chosen:
        var.update(to_var(change(var.numpy()).astype(np.float32)))
    return trained


def attention(*overrides):
    """Fresh masks are nearly flat, and so would follow any flip. These are sharp."""
    trained = untrained("imagenet/ses_net10", *NARROW, *overrides)
    return edit(trained, "gamma_conv2.weight", lambda weight: 30 * weight)


def save(trained, path):
    run = RunState(
        config=trained.config,
        class_names=trained.class_names,
        step=0,
        steps=0,
        seconds=0,
        data_digest="",
        init_digest=None,
        pretrained=(),
    )
    arrays = {name: var.numpy() for name, var in trained.model.state_dict().items()}
    save_checkpoint(path, Checkpoint(run, arrays, {}))
    return path


def compare(trained, stride, matrices):
    """By name, at a cell that is off both axes and both diagonals if the map allows."""
    cell = np.array([40, 26]) // stride
    trial = Trial(0, stride, {name: Move(matrix, cell) for name, matrix in matrices.items()})
    (batch,) = compare_masks(trained.model.backbone, [trial], lambda _: IMAGE)
    return {comparison.transformation: comparison for comparison in batch}


def cells_by_layer(comparison):
    layers = zip(comparison.before.layers, comparison.after.layers, strict=True)
    return [earth_movers_distances(a.moved(comparison.matrix), b).mean() for a, b in layers]


def emd(offsets, weights, other_offsets, other_weights):
    first = Masks(offsets[None], weights[None], 1)
    return earth_movers_distances(first, Masks(other_offsets[None], other_weights[None], 1))[0]


@pytest.fixture(scope="module")
def imagenet(tmp_path_factory):
    root = tmp_path_factory.mktemp("imagenet")
    generate_imagenet(root, train_per_class=0, val_per_class=1, size=80, seed=0)
    return root


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return save(attention(), tmp_path_factory.mktemp("run") / "last.safetensors")


@pytest.mark.parametrize("concentration", [0.02, 1, 1000])
def test_emd_matches_closed_forms_from_sharp_masks_to_flat_ones(concentration):
    rng = np.random.default_rng(0)
    line = np.arange(49)[:, None] * np.array([0.06, 0.08])
    for a, b in rng.dirichlet(np.full(49, concentration), (10, 2)):
        assert emd(WINDOW, a, WINDOW, a) == pytest.approx(0, abs=1e-4)
        assert emd(WINDOW, a, WINDOW + np.array([0.3, -0.4]), a) == pytest.approx(0.5, abs=1e-3)
        between_cdfs = 0.1 * np.abs(np.cumsum(a - b)).sum()
        assert emd(line, a, line, b) == pytest.approx(between_cdfs, abs=1e-3)


def test_emd_matches_a_search_of_every_assignment():
    orders, even = np.array(list(permutations(range(7)))), np.full(7, 1 / 7)
    for a, b in np.random.default_rng(0).normal(0, 2, (10, 2, 7, 2)):
        best = np.linalg.norm(a - b[orders], axis=2).mean(axis=1).min()
        assert emd(a, even, b, even) == pytest.approx(best, abs=1e-4)


def test_aemd_averages_masks_and_then_layers():
    def view(*layers):
        points = [np.array([[(x, 0.0)] for x in layer]) for layer in layers]
        return View(IMAGE, np.zeros(2), [Masks(p, np.ones((len(p), 1)), 4) for p in points])

    comparison = Comparison("scale", 2 * np.eye(2), 4, view([1], [0, 0, 1]), view([6], [1, 3, 4]))
    assert comparison.aemd() == pytest.approx((4 + (1 + 3 + 2) / 3) / 2 / 112)


def test_images_and_points_move_together():
    np.testing.assert_array_equal(transform_image(IMAGE, rotation(90)), np.rot90(IMAGE, -1))
    spot = np.zeros((64, 64), np.float32)
    spot[24:28, 38:42] = 1
    centres = np.mgrid[:64, :64][::-1] + 0.5
    for move in draw_trials(1, 1, 64, [4], seed=0)[0].moves.values():
        moved = transform_image(spot, move.matrix)
        expected = transform_points(np.array([40, 26]), move.matrix, 64)
        np.testing.assert_allclose((centres * moved).sum((1, 2)) / moved.sum(), expected, atol=0.1)


@pytest.mark.parametrize("size", [64, 96, 224])
def test_centres_stay_inside_for_both_families(size):
    trials = draw_trials(200, 5000, size, [2, 32], seed=0)
    assert sorted(trial.index for trial in trials) == list(range(200))
    for trial in trials:
        for move in trial.moves.values():
            centres = move.cell * trial.stride + np.array([[0.5], [trial.stride / 2]])
            assert np.abs(transform_points(centres, move.matrix, size) - size / 2).max() <= size / 2


def test_images_and_transformations_depend_only_on_the_seed():
    def draws(count, strides, seed):
        trials = draw_trials(50, count, 64, strides, seed)
        return [(t.index, [move.matrix.tolist() for move in t.moves.values()]) for t in trials]

    assert draws(5, [32], seed=0) == draws(20, [2, 4, 8, 16, 32], seed=0)[:5]
    assert draws(5, [32], seed=0) != draws(5, [32], seed=1)


def test_only_the_first_ses_layer_follows_flips_and_quarter_turns_exactly():
    found = compare(attention(), 2, SYMMETRIES | {"30 degrees": rotation(30)})
    assert found.pop("identity").aemd() < 1e-6
    assert cells_by_layer(found.pop("30 degrees"))[0] > 0.05
    for comparison in found.values():
        first, second = cells_by_layer(comparison)
        assert first < 1e-4 and second > 1e-3


def test_every_ses_layer_is_exact_once_zeta_ignores_the_mask():
    trained = edit(attention(), "zeta_weight", lambda w: w * (np.arange(w.shape[-1]) < 8))
    assert sampling_strides(trained.model.backbone) == [2, 4, 8, 16, 32]
    for stride, layers in {2: 2, 4: 1, 8: 2, 16: 4, 32: 1}.items():
        for comparison in compare(trained, stride, SYMMETRIES).values():
            assert len(comparison.after.layers) == layers and comparison.aemd() < 1e-5


def test_the_first_sa_layer_does_not_follow_them():
    trained = edit(attention("model.backbone.ses.layer=sa"), "position.weight", lambda w: 30 * w)
    found = compare(trained, 2, SYMMETRIES)
    assert found.pop("identity").aemd() < 1e-6
    assert all(cells_by_layer(comparison)[0] > 0.05 for comparison in found.values())


def test_deformable_taps_with_constant_offsets_score_their_own_displacement():
    trained = untrained("imagenet/dcnv2_c", *SHALLOW)
    assert sampling_strides(trained.model.backbone) == [8, 16, 32]
    edit(trained, "offsets.bias", np.ones_like)
    found = compare(trained, 8, SYMMETRIES)
    taps = TAPS + 1
    for name, matrix in SYMMETRIES.items():
        expected = np.linalg.norm(taps @ matrix.T - taps, axis=1).mean() / 112
        assert found[name].aemd() == pytest.approx(expected, abs=1e-6)
    assert [masks.cell_size for masks in found["mirror"].before.layers] == [4, 8]

    labels = mask_figure([found["mirror"]], "").axes[1].texts
    assert [label.get_text() for label in labels] == list("123456789")
    positions = [label.get_position() for label in labels]
    np.testing.assert_allclose(positions, np.array([40.5, 24.5]) + 8 * taps)


def test_batching_does_not_change_the_terms():
    backbone, trials = attention().model.backbone, draw_trials(4, 4, 64, [2, 4], seed=0)

    def terms(trials):
        batches = compare_masks(backbone, trials, lambda index: np.roll(IMAGE, 9 * index, 0))
        return [comparison.aemd() for batch in batches for comparison in batch]

    singly = [term for trial in trials for term in terms([trial])]
    np.testing.assert_allclose(sorted(terms(trials)), sorted(singly), atol=1e-5)
    assert len(terms([replace(trials[0], stride=2)] * 60)) == 60 * 4


def test_crops_have_sizes_that_every_stride_divides(imagenet):
    for size, expected in [(32, 64), (100, 96)]:
        crops = CentreCrops(imagenet, ImageNetConfig(kind="imagenet", image_size=size))
        assert crops.read(0).shape == (expected, expected, 3)


def test_a_crop_holds_its_object_and_stays_in_the_scene(tmp_path):
    scene = np.random.default_rng(0).integers(0, 256, (100, 500, 3), np.uint8)
    write_image(tmp_path / "val/images/a.png", scene)
    labels = tmp_path / "val/labelTxt/a.txt"
    labels.parent.mkdir()
    labels.write_text("".join(f"{x} 5 {x + 8} 5 {x + 8} 9 {x} 9 ship\n" for x in (0, 200, 490)))
    crops = ObjectCrops(tmp_path, DotaConfig(kind="dota"))
    for index, left in enumerate([0, 92, 276]):
        np.testing.assert_array_equal(crops.read(index)[:100], scene[:, left : left + 224])
        assert crops.read(index).shape == (224, 224, 3)
    labels.write_text("")
    with pytest.raises(DataError, match="no objects"):
        ObjectCrops(tmp_path, DotaConfig(kind="dota"))


def test_the_bare_command_scores_every_image_and_draws(checkpoint, imagenet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = as_json("equivariance", checkpoint, "--data", imagenet)
    pictures = result.pop("pictures")
    assert result == measure_equivariance(load(checkpoint), imagenet).as_json()
    assert result["images"] == 4 and tuple(result["aemd"]) == TRANSFORMATIONS
    assert all(0 < aemd < 0.1 for aemd in result["aemd"].values())
    assert pictures == {name: f"runs/equivariance/{name}.png" for name in TRANSFORMATIONS}
    before = read_image(tmp_path / pictures["skew"])

    arguments = ["equivariance", checkpoint, "--data", imagenet, "--images", 1, "--seed", 1]
    again = invoke(*arguments)
    assert again.exit_code == 0 and "seed 1" in again.stdout and "reflection" in again.stdout
    assert not np.array_equal(read_image(tmp_path / pictures["skew"]), before)


def test_a_detector_is_measured_on_crops_of_its_scenes(tmp_path):
    generate_dota(tmp_path, train_scenes=0, val_scenes=1, size=256, seed=0)
    backbone = "model.backbone={kind: ses_net, widths: [32, 32, 64, 64, 64]}"
    detector = untrained("dota/s2anet", backbone, "model.width=32")
    score = measure_equivariance(detector, tmp_path, images=2)
    assert score.images == 2 and "224 px crops" in score.protocol
    assert all(map(math.isfinite, score.aemd.values()))


def test_other_files_are_never_overwritten(checkpoint, imagenet, tmp_path):
    theirs = tmp_path / "skew.png"
    write_image(theirs, IMAGE)
    command = "equivariance", checkpoint, "--data", imagenet, "--out"
    assert "skew.png was not written by this command" in mistake(*command, tmp_path)
    assert "need a folder" in mistake(*command, theirs)
    assert list(tmp_path.iterdir()) == [theirs] and (read_image(theirs) == IMAGE).all()


def test_a_plain_resnet_is_refused(imagenet, tmp_path):
    plain = save(untrained("imagenet/resnet50", *SHALLOW), tmp_path / "plain.safetensors")
    message = mistake("equivariance", plain, "--data", imagenet, "--out", tmp_path / "out")
    assert "no SES, SA or deformable layer" in message and not (tmp_path / "out").exists()


def test_a_diverged_model_is_refused(imagenet):
    diverged = edit(attention(), "gamma_conv2.weight", lambda weight: weight * np.nan)
    with pytest.raises(CheckpointError, match="not finite"):
        measure_equivariance(diverged, imagenet)
