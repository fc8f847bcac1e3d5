"""Catches the signals that ask a job to stop, so that it can choose the moment."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from jdet_ses.errors import STOP_SIGNALS


@contextmanager
def handling_stops(handle: Callable[[int], None]) -> Iterator[None]:
    """Call `handle` with each such signal's number. Only the main thread can do so."""
    with ExitStack() as undo:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
                    continue  # as under nohup
                before = signal.signal(number, lambda received, _: handle(received))
                undo.callback(signal.signal, number, signal.SIG_DFL if before is None else before)
        yield
