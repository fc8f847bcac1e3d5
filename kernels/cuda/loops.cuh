// The GPU's driver for loops.h: one thread a cell, on the default stream, which is Jittor's.
#pragma once
#include <cuda_runtime.h>

#include <stdexcept>
#include <string>

#include "lanes.h"

#define JD_BODY __device__
#define JD_DEVICE __device__ __forceinline__

namespace jd {

template <class E>
using WideLanes = Lanes<1, E>;

constexpr int kBlock = 256, kWarp = 32;

inline void check(cudaError_t status) {
    if (status != cudaSuccess)
        throw std::runtime_error(std::string("CUDA: ") + cudaGetErrorString(status));
}

// Kernels stride over the grid, so its size is only a matter of speed.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), Index threads, Arguments... arguments) {
    if (threads <= 0) return;
    kernel<<<unsigned(smaller<Index>(divide_up(threads, kBlock), 1 << 16)), kBlock>>>(arguments...);
    check(cudaGetLastError());
}

JD_DEVICE Index thread_index() { return Index(blockIdx.x) * kBlock + threadIdx.x; }
JD_DEVICE Index thread_count() { return Index(gridDim.x) * kBlock; }

template <class T>
T fetch(const T* from) {
    T value;
    check(cudaMemcpy(&value, from, sizeof value, cudaMemcpyDeviceToHost));
    return value;
}

template <class Body>
__global__ void each_kernel(Index count, Body body) {
    for (Index i = thread_index(); i < count; i += thread_count()) body(i);
}

template <class Body>
void for_each(Index count, Body body) {
    launch(each_kernel<Body>, count, count, body);
}

template <class E, class Body>
__global__ void element_kernel(Index count, Body body) {
    for (Index i = thread_index(); i < count; i += thread_count()) body(Lanes<1, E>(), i);
}

template <class E = float, class Body>
void for_each_element(Index count, Body body) {
    launch(element_kernel<E, Body>, count, count, body);
}

template <class E, class Body>
__global__ void cell_kernel(Index count, Index cols, Body body) {
    for (Index i = thread_index(); i < count; i += thread_count())
        body(Lanes<1, E>(), i / cols, i % cols);
}

template <class E = float, class Body>
void for_each_cell(Index rows, Index cols, Body body) {
    launch(cell_kernel<E, Body>, rows * cols, rows * cols, cols, body);
}

JD_DEVICE void accumulate(Scalar, float* to, float value) { atomicAdd(to, value); }

template <class Body>
__global__ void scatter_kernel(Index count, Index rows, Index cols, Body body) {
    for (Index i = thread_index(); i < count; i += thread_count())
        body(Scalar(), i / cols / rows, i / cols % rows, i % cols);
}

template <class Body>
void scatter_cells(Index groups, Index rows, Index cols, Body body) {
    launch(scatter_kernel<Body>, groups * rows * cols, groups * rows * cols, rows, cols, body);
}

// A block takes a tile of `width` columns by `kRun * kBlock / width` rows of one plane.
constexpr int kRun = 32;

template <int K, class Body>
__global__ void column_kernel(Index planes, Index rows, Index cols, int width, double* sums,
                              Body body) {
    __shared__ float shared[K][kBlock];
    int depth = kBlock / width;
    Index across = divide_up(cols, width), down = divide_up(rows, depth * kRun);
    for (Index tile = blockIdx.x; tile < planes * across * down; tile += gridDim.x) {
        Index col = tile % across * width + threadIdx.x % width, plane = tile / across % planes;
        Index row = tile / across / planes * depth * kRun + threadIdx.x / width;
        float terms[K] = {};
        if (col < cols)
            for (int i = 0; i < kRun && row < rows; i++, row += depth)
                body(Scalar(), plane, row, col, terms);
        for (int k = 0; k < K; k++) shared[k][threadIdx.x] = terms[k];
        __syncthreads();
        if (threadIdx.x < width && col < cols)
            for (int k = 0; k < K; k++) {
                double total = 0;
                for (int i = threadIdx.x; i < kBlock; i += width) total += shared[k][i];
                atomicAdd(sums + (k * planes + plane) * cols + col, total);
            }
        __syncthreads();
    }
}

template <int K, class Body>
void column_sums(Index planes, Index rows, Index cols, double* sums, Body body) {
    check(cudaMemsetAsync(sums, 0, K * planes * cols * sizeof(double)));
    int width = 1;
    while (width < cols && width < kWarp) width *= 2;
    Index tiles = planes * divide_up(cols, width) * divide_up(rows, kBlock / width * kRun);
    launch(column_kernel<K, Body>, tiles * kBlock, planes, rows, cols, width, sums, body);
}

// Every thread of the warp must call this; the first gets the sum.
JD_DEVICE double warp_sum(double value) {
    for (int offset = kWarp / 2; offset; offset /= 2) value += __shfl_down_sync(~0u, value, offset);
    return value;
}

template <class Body>
__global__ void row_kernel(Index rows, Index cols, float* sums, Body body) {
    for (Index row = thread_index() / kWarp; row < rows; row += thread_count() / kWarp) {
        double total = 0;
        for (Index col = threadIdx.x % kWarp; col < cols; col += kWarp)
            total += body(Scalar(), row, col);
        total = warp_sum(total);
        if (threadIdx.x % kWarp == 0) sums[row] = total;
    }
}

template <class Body>
void row_sums(Index rows, Index cols, float* sums, Body body) {
    launch(row_kernel<Body>, rows * kWarp, rows, cols, sums, body);
}

template <class Body>
__global__ void total_kernel(Index count, double* total, Body body) {
    double mine = 0;
    for (Index i = thread_index(); i < count; i += thread_count()) mine += body(Scalar(), i);
    mine = warp_sum(mine);
    if (threadIdx.x % kWarp == 0) atomicAdd(total, mine);
}

template <class Body>
void add_total(Index count, double* total, Body body) {
    launch(total_kernel<Body>, divide_up(count, 8), count, total, body);
}

// Blocks take their items in order, and stay until those have settled. Every item that one waits
// for therefore belongs to a block that is running, however few of them the GPU can hold.
template <class Body>
__global__ void settle_kernel(Index count, unsigned long long* taken, Body body) {
    __shared__ Index first;
    while (true) {
        if (threadIdx.x == 0) first = atomicAdd(taken, kBlock);
        __syncthreads();
        if (first >= count) return;
        Index i = first + threadIdx.x;
        bool waiting = i < count;
        do {
            if (waiting) waiting = !body(i);
        } while (__syncthreads_or(waiting));
    }
}

template <class Body>
void settle(Index count, Body body) {
    Scratch<unsigned long long> taken(1);
    check(cudaMemsetAsync(taken.get(), 0, sizeof(unsigned long long)));
    launch(settle_kernel<Body>, count, count, taken.get(), body);
}

JD_DEVICE int shared_load(const int* from) { return *static_cast<const volatile int*>(from); }
JD_DEVICE void shared_store(int* to, int value) { *static_cast<volatile int*>(to) = value; }
JD_DEVICE void shared_or(int* to, int bits) { atomicOr(to, bits); }
JD_DEVICE void shared_add(uint64_t* to, uint64_t value) {
    atomicAdd(reinterpret_cast<unsigned long long*>(to), value);
}
JD_DEVICE void shared_max(int* to, int value) { atomicMax(to, value); }

}  // namespace jd
