// The loops that kernels are written with. Each device has a driver for them; a kernel's body is a
// `[=] JD_BODY (...)` lambda that both run. `lanes` is a Lanes<W, E> covering [col, col + W).
//
//   for_each(count, body(i))
//   for_each_element<E>(count, body(lanes, i))
//   for_each_cell<E>(rows, cols, body(lanes, row, col))
//   scatter_cells(groups, rows, cols, body(lanes, group, row, col))
//       The body may call `accumulate` on memory that belongs to its group and column.
//   column_sums<K>(planes, rows, cols, sums, body(lanes, plane, row, col, V* terms))
//       The body adds to terms[0..K); sums is (K, planes, cols) doubles.
//   row_sums(rows, cols, sums, body(lanes, row, col) -> V)
//   add_total(count, total, body(lanes, i) -> V)
//       Adds the sum to the double at `total`. Each body runs once, so it may also store.
//   settle(count, body(i) -> bool)
//       Calls the body until it has returned true for every i. It must do so once that has happened
//       for every lower i.
//   fetch(pointer)
//       Waits for the device and returns the value. Nothing in a training step may call it.
//
// All sums are accumulated in double over short float runs, so they do not drift with length.
#pragma once
#ifdef __CUDACC__
#include "cuda/loops.cuh"
#else
#include "cpu/loops.h"
#endif

namespace jd {

template <class T>
void fill_zero(T* values, Index count) {
    for_each(count, [=] JD_BODY(Index i) { values[i] = T{}; });
}

template <class From, class To>
void convert(const From* from, To* to, Index count) {
    for_each_element(
        count, [=] JD_BODY(auto lanes, Index i) { lanes.store(to + i, lanes.load(from + i)); });
}

// Totals `parts` rows of partial sums.
template <class T>
void add_parts(const T* partial, Index parts, Index count, double* sums) {
    for_each_element<double>(count, [=] JD_BODY(auto lanes, Index i) {
        auto total = lanes.fill(0);
        for (Index part = 0; part < parts; part++) total += lanes.load(partial + part * count + i);
        lanes.store(sums + i, total);
    });
}

// Rounds the doubles that a sum produced.
inline void narrow(const double* from, float* to, Index count) {
    for_each(count, [=] JD_BODY(Index i) { to[i] = from[i]; });
}

}  // namespace jd
