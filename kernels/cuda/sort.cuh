// cpu/sort.h's functions, through CUB. A first call without memory asks how much it needs.
#pragma once
#pragma push_macro("S")  // Jittor's
#undef S
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_select.cuh>
#pragma pop_macro("S")

#include "cuda/loops.cuh"

namespace jd {

inline void argsort(uint64_t* keys, int* order, Index count) {
    Scratch<uint64_t> sorted(count);
    Scratch<int> scratch(count);
    int* indices = scratch.get();
    for_each(count, [=] JD_BODY(Index i) { indices[i] = i; });
    size_t bytes = 0;
    auto sort = [&](void* memory) {
        check(cub::DeviceRadixSort::SortPairs(memory, bytes, keys, sorted.get(), indices, order,
                                              int(count)));
    };
    sort(nullptr);
    sort(Scratch<char>(bytes).get());
}

inline void select_flagged(const int* values, const bool* flags, Index count, int* selected,
                           int* selected_count) {
    check(cudaMemsetAsync(selected_count, 0, sizeof(int)));
    size_t bytes = 0;
    auto select = [&](void* memory) {
        check(cub::DeviceSelect::Flagged(memory, bytes, values, flags, selected, selected_count,
                                         int(count)));
    };
    select(nullptr);
    select(Scratch<char>(bytes).get());
}

}  // namespace jd
