"""What the comparisons of whole models share."""

from typing import Any

from harness.bench import Result

from jdet_ses.config.loading import load_config

# The whole update is computed, but the weights barely move, so every step does the same work.
STANDING_STILL = "train.lr=1e-9"


def sgd_of(config: list[str]) -> dict[str, Any]:
    """The optimiser's settings, for a peer. `config` is a name and its overrides."""
    train = load_config(config[0], config[1:]).train
    return {"rate": train.lr, "clip": train.clip, **train.optimizer.model_dump()}


def precision_of(ours: Result) -> str:
    return {"bfloat16": "bf16", "float32": "fp32"}[str(ours.outputs["dtype"])]
