// Loops for work that is fused over tiles. A `Team`, which is one CPU thread or one GPU block,
// takes a tile through several steps in memory of its own that stays in cache.
//
//   for_each_tile(count, reach, floats, sum_count, sums, body(team, tile, memory, partial_sums))
//       `memory` holds `floats` uninitialised values. The body may call `accumulate` on
//       `partial_sums`, whose totals go to the `sum_count` doubles at `sums`, and on any memory
//       that it shares only with tiles at most `reach` away.
//   team.cells(rows, cols, body(lanes, row, col))
//       One step. The next begins when the whole team has finished it.
#pragma once
#ifdef __CUDACC__
#include "cuda/tiles.cuh"
#else
#include "cpu/tiles.h"
#endif
#include "matrix.h"

namespace jd {

// A step. If `rounded`, a device may first round both factors to bfloat16.
JD_DEVICE_CALL void multiply(Team team, Product product, bool rounded) {
    if (rounded && team.multiply_rounded(product)) return;
    team.cells(product.blocks(), product.cols,
               [=](auto lanes, int block, int col) { product.compute(lanes, block, col); });
}

template <class Body>
void for_each_tile(Index count, Index reach, Index floats, Index sum_count, double* sums,
                   Body body) {
    Index parts = tile_parts(count, reach);
    Scratch<float> partial(parts * sum_count);
    fill_zero(partial.get(), parts * sum_count);
    run_tiles(count, parts, floats, partial.get(), sum_count, body);
    add_parts(partial.get(), parts, sum_count, sums);
}

}  // namespace jd
