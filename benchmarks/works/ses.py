"""The SES layer and SES-Net, against the same in PyTorch."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from harness.bench import Bench
from harness.checks import Check, close
from harness.race import race_torch
from harness.settings import Settings
from harness.table import Row, Target

from works.inputs import classifier_batch, origin
from works.training import STANDING_STILL, precision_of, sgd_of

STAGES = (64, 3), (256, 7), (512, 7), (1024, 7), (2048, 7)  # channels and window
LAYER_SPEEDUPS, NETWORK_SPEEDUPS = {"cpu": 5, "cuda": 4}, {"cpu": 3, "cuda": 2}
EXACT, ROUNDED = 5e-3, 0.1  # tolerances in float32, and with bfloat16 on either side
# A batch norm or the softmax cancels these, so their gradients are only rounding error.
CANCELLED = "q.bias", "k.bias", "gamma_conv2.bias"
# What is checked in the timed runs. With random inputs, bfloat16 leaves the rest too noisy.
STEADY = "y", "x", "class", "logits"


def layer_rows(bench: Bench) -> Iterator[Row]:
    rng, images = np.random.default_rng(0), bench.sizes.images
    target = Target(faster=LAYER_SPEEDUPS[bench.device], memory_share=0.25)
    for stage in bench.sizes.stages:
        (channels, size), side = STAGES[stage], bench.sizes.image // 2 ** (stage + 1)
        x, dy = (
            rng.standard_normal((images, side, side, width), np.float32)
            for width in (channels, channels // 4)
        )
        weights = bench.ours("ours.ses_layer:draw_weights", channels=channels, size=size).path
        shared = {"weights": weights, "inputs": bench.save(x=x.clip(min=0), dy=dy), "size": size}
        for mode, what in (("training", "output and gradients"), ("inference", "output")):
            arguments = shared | {"training": mode == "training"}
            yield _row(
                bench,
                f"SES layer, {images} × {side} × {side} × {channels}, {mode}",
                what,
                target,
                ("ours.ses_layer:layer", arguments),
                ("peers.ses:layer", arguments),
            )


def network_rows(bench: Bench) -> Iterator[Row]:
    batch, target = classifier_batch(bench), Target(faster=NETWORK_SPEEDUPS[bench.device])
    inputs = bench.save(images=batch.images, labels=batch.labels)
    images = f"{len(batch.images)} {origin(bench.imagenet)} {bench.sizes.image} px images"
    for depth in bench.sizes.depths:
        config = [f"imagenet/ses_net{depth}", STANDING_STILL]
        weights = bench.ours("ours.models:draw_weights", config=config).path
        shared = {"weights": weights, "inputs": inputs}
        for mode, what, job, sgd in (
            ("training step", "loss and gradient norm", "training", sgd_of(config)),
            ("inference", "logits", "classification", None),
        ):
            yield _row(
                bench,
                f"SES-Net{depth}, {images}, {mode}",
                what,
                target,
                (f"ours.models:{job}", shared | {"config": config}),
                ("peers.ses:network", shared | {"depth": depth, "sgd": sgd}),
            )


def _row(
    bench: Bench,
    work: str,
    what: str,
    target: Target,
    our_job: tuple[str, dict[str, Any]],
    peer_job: tuple[str, dict[str, Any]],
) -> Row:
    """Everything is checked against our float32 result: the peer in float32, and what is timed."""
    exact = bench.ours(our_job[0], timed=False, precision="fp32", **our_job[1]).outputs
    same = partial(close, expected=exact, tolerance=ROUNDED, names=exact.keys() & STEADY)
    ours = bench.ours(our_job[0], precision="auto", **our_job[1])
    check = same("ours as timed", ours.outputs)
    plain = bench.peer(
        peer_job[0], timed=False, settings=vars(Settings(bench.device)), **peer_job[1]
    )
    if not plain.problem:
        names = exact.keys() - {"dtype", *CANCELLED}
        check = close(f"fp32 {what}", plain.outputs, exact, EXACT, names) & check
    elif not plain.missing:
        check = Check(False, f"PyTorch in fp32: {plain.problem}")
    # One set of compiled layers then serves the layers' rows and both networks.
    compiled = Settings(bench.device, channels_last=True, bf16=precision_of(ours) == "bf16")
    judge = partial(same, "peer as timed")
    entries = race_torch(bench, "PyTorch", *peer_job, judge, compiled=compiled)
    return Row(f"{work}, {precision_of(ours)}", ours, entries, target, check)
