// Sorting and selection on the op's device: `argsort` and `select_flagged`, and keys for them.
#pragma once
#ifdef __CUDACC__
#include "cuda/sort.cuh"
#else
#include "cpu/sort.h"
#endif
#include "loops.h"

namespace jd {

// An integer that sorts as the number does, with NaN first.
JD_INLINE uint64_t ordered_bits(double value) {
    if (value != value) return 0;
    uint64_t bits = bit_cast<uint64_t>(value + 0.0);  // -0 becomes +0
    return bits >> 63 ? ~bits : bits | 1ull << 63;
}

}  // namespace jd
