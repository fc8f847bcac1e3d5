"""Layers on channels-last (N, H, W, C) maps. `SESLayer` is the exception, for NCHW networks."""

from jdet_ses.layers.ses import SESLayer

__all__ = ["SESLayer"]
