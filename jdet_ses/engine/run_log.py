"""What a run says of each step: a line of metrics.jsonl, TensorBoard events and a progress bar."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tqdm import tqdm

from jdet_ses.engine.checkpoint import RunState
from jdet_ses.engine.run_folder import RunFolder
from jdet_ses.engine.tensorboard import Events
from jdet_ses.files import naming

Record = dict[str, Any]


@contextmanager
def run_log(folder: RunFolder, run: RunState, title: str) -> Iterator[Callable[[Record], None]]:
    """Yields the function that logs each step after `run.step`. See docs/training.md."""
    folder.rewind(run.step)
    bar = tqdm(
        desc=title,
        initial=run.step,
        total=run.steps,
        unit="step",
        smoothing=0.05,
        mininterval=0.2 if sys.stderr.isatty() else 30,
        maxinterval=30,
    )

    def log(record: Record) -> None:
        with naming(folder.metrics), folder.metrics.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
        if "skipped" not in record:
            terms = {f"losses/{name}": loss for name, loss in record["losses"].items()}
            curves = record.keys() - {"step", "epoch", "seconds", "losses"}
            with naming(folder.events):
                events.add(record["step"], {name: record[name] for name in sorted(curves)} | terms)
            status = f"epoch {record['epoch']:.1f}, loss {record['loss']:.3f}"
            bar.set_postfix_str(status, refresh=False)
        with suppress(OSError):  # whatever read stderr has gone, which need not end the run
            bar.update()

    with naming(folder.events):
        events = Events(folder.events, run.step)
    try:
        yield log
    finally:
        with suppress(OSError):
            events.close()
            bar.close()
