"""Counts the multiply-adds of the convolutions and window averages that a block queues."""

from jdet_ses.ops.recorder import Recorder

_multiply_adds = Recorder[int]()
counting, record = _multiply_adds.recording, _multiply_adds.record
