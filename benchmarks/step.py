"""Time a config's training step on real data, and show which kernels it is spent in.

python benchmarks/step.py quick/s2anet_ses --data DIR [--set KEY=VALUE]...
"""

import argparse
import re
import resource
import statistics
import time
from collections import Counter
from pathlib import Path

from jdet_ses.config.loading import load_config
from jdet_ses.data.datasets import training_set
from jdet_ses.engine.build import build_model
from jdet_ses.engine.optimizer import Optimizer
from jdet_ses.engine.step import train_step
from jdet_ses.engine.train import own_batches
from jdet_ses.engine.weights import initialize
from jdet_ses.layers import state
from jdet_ses.runtime import jt

WARM_UP, TIMED = 2, 5


def kernel_seconds(report: list[list[str]]) -> Counter:
    """Jittor's profile, by the function of `kernels/` that each op calls."""
    seconds: Counter = Counter()
    for row in (dict(zip(report[0], values, strict=False)) for values in report[1:]):
        source = Path(row["FileName"])
        called = re.search(r"jd::(\w+)", source.read_text()) if source.is_file() else None
        seconds[called[1] if called else "Jittor's own ops"] += float(row["TotalTime"]) / 1e9
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], dest="overrides")
    arguments = parser.parse_args()
    config = load_config(arguments.config, arguments.overrides)
    settings, dataset = config.train, training_set(arguments.data, config.data)
    model = build_model(config.model, len(dataset.class_names), settings.precision)
    if settings.init:
        initialize(model, settings.init, dataset.class_names)
    optimizer = Optimizer(state.trainable(model), settings, slow=())
    *timed, profiled = own_batches(dataset, settings, 0, WARM_UP + TIMED + 1)
    times = []
    for step, passes in enumerate(timed):
        start = time.perf_counter()
        train_step(model, optimizer, passes, settings.lr / 100, step)
        jt.sync_all(True)
        times.append(time.perf_counter() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    median = statistics.median(times[WARM_UP:])
    print(f"{median:.2f} s a step in {model.backbone.dtype}, peak memory {peak:.1f} GiB")
    with jt.profile_scope(0, 0) as report:
        train_step(model, optimizer, profiled, settings.lr / 100, len(timed))
    for name, seconds in kernel_seconds(report).most_common(8):
        print(f"{seconds:8.3f} s  {name}")


if __name__ == "__main__":
    main()
