import numpy as np
import pytest

from jdet_ses.doctor import references as ref
from jdet_ses.doctor.comparison import randn
from jdet_ses.layers import state
from jdet_ses.models import rpn
from jdet_ses.models.anchors import pyramid_anchors
from jdet_ses.ops.anchors import (
    assign_max_iou,
    subsample,
)
from jdet_ses.ops.sampling import level_table
from jdet_ses.runtime import jt


@pytest.mark.parametrize("border", [False, True])
def test_the_rpns_loss_on_patches_is_its_loss_on_the_whole_pyramid(border):
    state.seed(0)
    rng, size = np.random.default_rng(0), (64, 128)
    network = rpn.RPN(
        6, anchor_scale=4, border_anchors=border, candidates=50, proposals=20, init="he"
    )
    for layer in (network.objectness, network.box):
        state.assign(layer.weight, randn(rng, *layer.weight.shape))
    levels = [randn(rng, 2, 64 // stride, 128 // stride, 6) for stride in rpn.STRIDES]
    boxes = jt.array(rng.uniform([30, 20, 12, 12, 0], [90, 40, 36, 36, 0], (2, 4, 5)).astype("f"))
    state.seed(1)
    losses = network.loss(*level_table(list(map(jt.array, levels)), rpn.STRIDES), size, boxes)

    state.seed(1)
    anchors = pyramid_anchors(*size, rpn.STRIDES, network.shapes)
    matches = assign_max_iou(anchors, boxes, 0.7, 0.3)
    drawn = subsample(anchors, matches, 256, 0.5, state.next_seed(), None if border else size)[
        0
    ].numpy()
    encoded = rpn.CODER.encode(anchors, matches, boxes, jt.array(np.zeros((2, 4), np.int32)))
    classes, targets = (var.numpy()[np.arange(2)[:, None], drawn] for var in encoded)

    def dense(layer, width):
        hidden = [ref.relu(ref.conv(x, network.conv.weight.numpy())) for x in levels]
        outputs = [ref.conv(x, layer.weight.numpy()).reshape(2, -1, width) for x in hidden]
        return np.concatenate(outputs, 1)[np.arange(2)[:, None], drawn]

    logits, errors = dense(network.objectness, 1)[..., 0], np.abs(dense(network.box, 4) - targets)
    smooth = np.where(errors < 1 / 9, 4.5 * errors**2, errors - 1 / 18)[classes == 0]
    entropy = np.logaddexp(0, np.where(classes == 0, -logits, logits))
    assert losses["rpn_class"].item() == pytest.approx(entropy.mean(), rel=1e-4)
    assert losses["rpn_box"].item() == pytest.approx(smooth.sum() / 512, rel=1e-4) != 0
