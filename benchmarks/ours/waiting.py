"""How long training waits for its loader."""

import time
from contextlib import closing
from itertools import islice

from harness.task import Arrays

from jdet_ses.engine.optimizer import Optimizer
from jdet_ses.engine.step import train_step
from jdet_ses.engine.train import loader_workers
from jdet_ses.layers import state
from jdet_ses.runtime import jt
from ours.data import endless_batches
from ours.models import build


def training(config: list[str], root: str, size: int, steps: int) -> Arrays:
    """The seconds that each step waited and worked, once the prefetched batches are used up."""
    loaded, model = build(config, "auto")
    optimizer = Optimizer(state.trainable(model), loaded.train, slow=())
    workers, seconds = loader_workers(loaded.train.workers), []
    with closing(endless_batches(root, size, workers)) as stream:
        asked = time.perf_counter()
        for step, passes in enumerate(islice(stream, 2 * workers + 2 + steps)):
            given = time.perf_counter()
            train_step(model, optimizer, passes, loaded.train.lr, step)
            jt.sync_all(True)
            done = time.perf_counter()
            seconds.append((given - asked, done - given))
            asked = done
    return {"seconds": seconds[-steps:], "workers": workers}
