import numpy as np
import pytest

from jdet_ses.backbones.resnet import Bottleneck
from jdet_ses.doctor.comparison import assert_close, randn
from jdet_ses.layers import probe, state
from jdet_ses.layers.deformable import DeformableTaps
from jdet_ses.ops.gather import take
from jdet_ses.runtime import jt


@pytest.mark.parametrize("stride", [1, 2])
def test_a_deformable_block_at_rest_is_a_plain_one(stride):
    plain, deformable = (Bottleneck(16, 8, stride, None, 0, flag) for flag in (False, True))
    for name, var in plain.state_dict().items():
        state.assign(deformable.state_dict()[name], var.numpy())
    state.assign(deformable.offsets.bias, np.tile(np.float32([0, 0, 30]), 9))  # at full strength
    x = jt.array(randn(np.random.default_rng(0), 2, 7, 6, 16))
    assert_close(deformable(x).numpy(), plain(x).numpy(), 1e-5)


def test_the_probe_reports_the_cells_that_were_read():
    rng, layer = np.random.default_rng(0), DeformableTaps(2, 2)
    state.assign(
        layer.weight, 0.1 * randn(rng, 27, 3, 3, 2) * (np.arange(27) % 3 < 2)[:, None, None, None]
    )
    x = randn(rng, 1, 12, 12, 2)
    with probe.recording() as records:
        columns = layer.columns(jt.array(x)).numpy()
    offsets, weights = (array[0, 3, 2] for array in records[0].read())
    cols, rows = np.moveaxis(offsets.astype(int) + np.array([4, 6]), -1, 0)
    read = (x[0, rows, cols] * weights[..., None]).sum(1) / 2
    assert_close(columns[0, 3, 2], read.ravel(), 1e-5)


def test_a_table_that_images_share_may_not_need_a_gradient():
    with pytest.raises(ValueError, match="table must have shape"):
        take(jt.array(np.zeros((1, 3, 5), np.float32)), jt.array(np.zeros((2, 9), np.int32)))
