"""Weighted sums of a table's rows, with which every kind of sampling reads its map."""

from jdet_ses.ops.checks import require_shape
from jdet_ses.runtime import jt
from jdet_ses.runtime.kernel import absent, launch, like

_HEADER = "gather.h"


def gather(table: jt.Var, cells: jt.Var, weights: jt.Var | None = None) -> jt.Var:
    """Sum rows of an (N, R, C) table by (N, P, K) cells and weights, giving (N, P, C).

    A negative cell reads zero, and each must be below R. A (1, R, C) table serves all images, and
    must then need no gradient.
    """
    require_shape("cells", cells, None, None, None)
    shared = table.shape[0] == 1 and table.is_stop_grad()
    require_shape("table", table, 1 if shared else cells.shape[0], None, None)
    if weights is None:
        weights = absent(3, "float32")
    else:
        require_shape("weights", weights, *cells.shape)
    return _Gather.apply(table, weights, cells)


def take(table: jt.Var, indices: jt.Var) -> jt.Var:
    """The rows of `gather`'s table at (N, P) indices, and zeros for negative ones."""
    return gather(table, indices.reshape(*indices.shape, 1))


def pick(choices: jt.Var, indices: jt.Var, width: int) -> jt.Var:
    """From (N, P, …) runs of `width` values, the run that each of (N, P) indices names."""
    picked = take(choices.reshape(indices.numel(), -1, width), indices.reshape(-1, 1))
    return picked.reshape(*indices.shape, width)


class _Gather(jt.Function):
    def execute(self, table: jt.Var, weights: jt.Var, cells: jt.Var) -> jt.Var:
        self.table, self.cells, self.weights = table, cells, weights
        output = ((*cells.shape[:2], table.shape[2]), table.dtype)
        return launch(_HEADER, "gather", [table, cells, weights], [output])[0]

    def grad(self, dy: jt.Var) -> list[jt.Var]:
        table, cells, weights = self.table, self.cells, self.weights
        return [
            *launch(_HEADER, "gather_backward", [dy, cells, weights], [like(table)]),
            *launch(_HEADER, "gather_backward_weights", [dy, table, cells], [like(weights)]),
        ]
