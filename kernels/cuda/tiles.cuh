// The GPU's driver for tiles.h: a block for each tile, which works in shared memory where the tile
// fits and in global memory where it does not. `accumulate` is atomic, so reach does not matter.
#pragma once
#include "matrix.h"

#define JD_DEVICE_CALL inline __device__ __noinline__

namespace jd {

constexpr Index kTileFloats = 6400, kLeastTileItems = 1;
constexpr int kTeam = 128, kMostTeams = 1024;
constexpr size_t kSharedBytes = 48 << 10;  // what every GPU gives a block without being asked

struct Team {
    template <class Body>
    JD_DEVICE void cells(int rows, int cols, Body body) const {
        for (int i = threadIdx.x; i < rows * cols; i += kTeam) body(Scalar(), i / cols, i % cols);
        __syncthreads();
    }
    JD_DEVICE bool multiply_rounded(Product) const { return false; }
};

inline Index tile_parts(Index count, Index) { return clamped<Index>(count, 1, 64); }

template <class Body>
__global__ void __launch_bounds__(kTeam)
    tile_kernel(Index count, Index parts, Index floats, float* spilled, float* partial,
                Index sum_count, Body body) {
    extern __shared__ float tile_memory[];
    float* memory = spilled ? spilled + blockIdx.x * floats : tile_memory;
    for (Index tile = blockIdx.x; tile < count; tile += gridDim.x)
        body(Team(), tile, memory, partial + tile % parts * sum_count);
}

template <class Body>
void run_tiles(Index count, Index parts, Index floats, float* partial, Index sum_count, Body body) {
    if (count == 0) return;
    int device = 0, most_bytes = 0;
    check(cudaGetDevice(&device));
    check(cudaDeviceGetAttribute(&most_bytes, cudaDevAttrMaxSharedMemoryPerBlockOptin, device));
    size_t bytes = floats * sizeof(float);
    bool fits =
        bytes <= larger<size_t>(kSharedBytes, most_bytes / 2);  // leaves room for two blocks
    if (fits && bytes > kSharedBytes)
        check(cudaFuncSetAttribute(tile_kernel<Body>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                   bytes));
    unsigned teams = smaller<Index>(count, kMostTeams);
    Scratch<float> spilled(fits ? 0 : teams * floats);
    tile_kernel<Body><<<teams, kTeam, fits ? bytes : 0>>>(
        count, parts, floats, fits ? nullptr : spilled.get(), partial, sum_count, body);
    check(cudaGetLastError());
}

}  // namespace jd
