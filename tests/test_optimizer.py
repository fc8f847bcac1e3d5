import numpy as np
import pytest

from jdet_ses.config.loading import load_config
from jdet_ses.config.train import TrainConfig
from jdet_ses.doctor.comparison import assert_close, randn
from jdet_ses.engine.optimizer import Optimizer, learning_rate
from jdet_ses.runtime import jt


@pytest.mark.parametrize("kind", ["sgd", "adamw"])
def test_steps_follow_the_textbook_rule_with_global_clipping(kind):
    rng = np.random.default_rng(0)
    optimizer = {"kind": kind, "weight_decay": 0.1}
    config = TrainConfig(batch_size=1, lr=1, optimizer=optimizer, clip=5, backbone_lr_scale=0.5)
    expected = {"slow": randn(rng, 3, 1, 1, 7).astype(float), "bias": randn(rng, 19).astype(float)}
    variables = {name: jt.array(array.astype(np.float32)) for name, array in expected.items()}
    stepper = Optimizer(variables, config, slow=["slow"])
    first, second = dict.fromkeys(expected, 0), dict.fromkeys(expected, 0)
    for step, size in enumerate([0.1, 3, 0.5]):  # only the second is clipped
        gradients = {name: size * randn(rng, *array.shape) for name, array in expected.items()}
        norm = np.sqrt(sum((gradient**2).sum() for gradient in gradients.values()))
        reported = stepper.update([jt.array(g) for g in gradients.values()], 0.1, step)
        assert reported.item() == pytest.approx(norm, rel=1e-5)
        for name, rate in [("slow", 0.05), ("bias", 0.1)]:
            gradient = gradients[name] * min(1, 5 / norm)
            if kind == "sgd":
                first[name] = 0.9 * first[name] + gradient + 0.1 * expected[name]
                expected[name] -= rate * first[name]
            else:
                first[name] = 0.9 * first[name] + 0.1 * gradient
                second[name] = 0.999 * second[name] + 0.001 * gradient**2
                spread = np.sqrt(second[name] / (1 - 0.999 ** (step + 1))) + 1e-8
                expected[name] *= 1 - rate * 0.1 * (name != "bias")
                expected[name] -= rate * first[name] / (1 - 0.9 ** (step + 1)) / spread
            assert_close(variables[name].numpy(), expected[name], 1e-5)
            assert not variables[name].is_stop_grad()


def test_glidings_biases_learn_twice_as_fast_and_do_not_decay():
    optimizer = {"kind": "sgd", "weight_decay": 0.5, "fast_biases": True}
    variables = {name: jt.array(np.float32([1])) for name in ("a.weight", "a.bias")}
    stepper = Optimizer(variables, TrainConfig(batch_size=1, lr=1, optimizer=optimizer), slow=())
    stepper.update([jt.array(np.float32([1]))] * 2, 0.1, 0)
    assert [var.item() for var in variables.values()] == pytest.approx([0.85, 0.8])


@pytest.mark.parametrize(
    ("name", "rates"),
    [
        ("dota/s2anet_ses", {0: 0.01 / 3, 250: 0.02 / 3, 500: 0.01, 7999: 0.01, 8000: 1e-3,
                             10999: 1e-3, 11000: 1e-4}),
        ("imagenet/ses_net10", {0: 0.1, 4000: 0.075, 6000: 0.05, 12000: 0}),
        ("quick/s2anet_ses", {6000: 5e-4, 9000: 2.5e-4, 12000: 0}),
    ],
)  # fmt: skip
def test_schedules(name, rates):
    config = load_config(name).train
    assert {step: learning_rate(config, step, 12000) for step in rates} == pytest.approx(rates)
