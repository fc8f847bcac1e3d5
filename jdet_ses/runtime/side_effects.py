"""Undoes what importing Jittor does to the whole process."""

import ctypes
import os
import resource
import signal
import ssl
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Jittor exits at once on Ctrl-C, and when any child process is killed. Its crash handlers stay.
_SIGNALS = (signal.SIGINT, signal.SIGCHLD, signal.SIGQUIT)
_OPAQUE_BYTES = 512  # larger than any platform's `struct sigaction` or `fenv_t`


def _set_environment(values: dict[str, str]) -> None:
    for name in os.environ.keys() - values.keys():
        del os.environ[name]
    os.environ.update(values)


@contextmanager
def process_state_kept() -> Iterator[None]:
    """Put back HTTPS checking, signal handlers, the floating-point mode, limits and variables."""
    libc, libm = ctypes.CDLL(None), ctypes.CDLL("libm.so.6")
    with ExitStack() as undo:
        https = "_create_default_https_context"
        undo.callback(setattr, ssl, https, getattr(ssl, https))
        undo.callback(_set_environment, dict(os.environ))
        undo.callback(sys.setrecursionlimit, sys.getrecursionlimit())
        stack = resource.RLIMIT_STACK
        undo.callback(resource.setrlimit, stack, resource.getrlimit(stack))

        # Through libc, because Python's `signal` works on the main thread only.
        for number in _SIGNALS:
            action = ctypes.create_string_buffer(_OPAQUE_BYTES)
            libc.sigaction(number, None, action)
            undo.callback(libc.sigaction, number, action, None)

        floating_point = ctypes.create_string_buffer(_OPAQUE_BYTES)
        libm.fegetenv(floating_point)
        undo.callback(libm.fesetenv, floating_point)

        if "cupy" not in sys.modules:  # if CuPy imports, Jittor opens GPU 0 with it, or fails to
            sys.modules["cupy"] = None  # type: ignore[assignment]
            undo.callback(sys.modules.pop, "cupy")
        yield
