"""Gives back what one model used, before the next is built."""

import gc


def release() -> None:
    """Modules refer to themselves, and Jittor keeps freed blocks for tensors of their size."""
    from jdet_ses.runtime import jt

    gc.collect()
    jt.gc()
