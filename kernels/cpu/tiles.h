// The CPU's driver for tiles.h. Tiles are split into runs of at least `reach`, and the even runs go
// before the odd ones, so no two threads add to one place, and no result depends on their number.
#pragma once
#include <omp.h>

#include "cpu/pairs.h"

#define JD_DEVICE_CALL inline __attribute__((noinline))

namespace jd {

constexpr Index kTileFloats = 3200;   // in one of a tile's buffers, so that a few fit the L1 cache
constexpr Index kLeastTileItems = 4;  // neighbours share much of what they read

struct Team {
    // Not inlined, so that each step has the registers to itself.
    template <class Body>
    __attribute__((noinline, flatten)) void cells(int rows, int cols, Body body) const {
        int col = 0;
        auto cover = [&](auto lanes) {
            for (; col + lanes.width <= cols; col += lanes.width)
                for (int row = 0; row < rows; row++) body(lanes, row, col);
        };
        cover(WideLanes<float>());
        if constexpr (WideLanes<float>::width > 4) cover(Lanes<4>());
        cover(Scalar());
    }
    bool multiply_rounded(const Product& product) const { return multiply_pairs(product); }
};

inline Index tile_parts(Index count, Index reach) {
    constexpr Index kLeastTiles = 4;  // to repay a part's own sums
    Index parts = clamped<Index>(count / larger(reach, kLeastTiles), 1, 64);
    return parts < 4 ? parts : parts / 4 * 4;
}

template <class Body>
void run_tiles(Index count, Index parts, Index floats, float* partial, Index sum_count, Body body) {
    // A spare page lies between two threads' memory, or each would prefetch what the other writes.
    constexpr Index kPage = 1024;
    Index each = (divide_up(floats, kPage) + 1) * kPage;
    Scratch<float> memory(omp_get_max_threads() * each + kPage);
    float* aligned = memory.get() + (-reinterpret_cast<uintptr_t>(memory.get()) / 4) % kPage;
    for (Index parity = 0; parity < 2; parity++) {
#pragma omp parallel for schedule(dynamic) firstprivate(body) if (parts > 2)
        for (Index part = parity; part < parts; part += 2)
            for (Index tile = part * count / parts; tile < (part + 1) * count / parts; tile++)
                body(Team(), tile, aligned + omp_get_thread_num() * each,
                     partial + part * sum_count);
    }
}

}  // namespace jd
