"""Prepares the environment, then imports Jittor: the only place that knows its quirks.

`from jdet_ses.runtime import jt` is how everything else gets Jittor.
"""

from typing import Any


def __getattr__(name: str) -> Any:
    if name != "jt":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from jdet_ses.runtime.startup import start

    return start()
