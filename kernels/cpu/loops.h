// The CPU's driver for loops.h: OpenMP over rows, vectors along them. No result depends on the
// number of threads.
#pragma once
#include <vector>

#include "cpu/vectors.h"

#define JD_BODY
#define JD_DEVICE JD_INLINE

namespace jd {

constexpr Index kWorthThreads = 1024;

// Covers [begin, end) with the widest lanes that fit.
template <class E, int W = WideLanes<E>::width, class Body>
JD_INLINE void sweep(Index begin, Index end, Body&& body) {
    for (; begin + W <= end; begin += W) body(Lanes<W, E>(), begin);
    if constexpr (W > 1) sweep<E, sizeof(E) == 4 ? W / 2 : 1>(begin, end, body);
}

// Each task works on its own copy of the body, whose captures can then stay in registers.
template <class Task>
__attribute__((flatten)) void run_task(Task task, Index i) {
    task(i);
}

template <class Task>
void run_tasks(Index count, Index work, const Task& task) {
#pragma omp parallel for schedule(guided) if (count > 1 && work >= kWorthThreads)
    for (Index i = 0; i < count; i++) run_task(task, i);
}

// Runs span(begin, end) over [0, count) in pieces of `piece`.
template <class Span>
void run_spans(Index count, Index piece, Index work, Span span) {
    run_tasks(divide_up(count, piece), work,
              [=](Index i) { span(i * piece, smaller(count, (i + 1) * piece)); });
}

template <class Body>
void for_each(Index count, Body body) {
    run_spans(count, 256, count, [=](Index begin, Index end) {
        for (Index i = begin; i < end; i++) body(i);
    });
}

template <class E = float, class Body>
void for_each_element(Index count, Body body) {
    run_spans(count, 1024, count / 4, [=](Index begin, Index end) { sweep<E>(begin, end, body); });
}

template <class E = float, class Body>
void for_each_cell(Index rows, Index cols, Body body) {
    if (cols == 0) return;
    constexpr Index kLongRow = 16384;
    Index height = divide_up(1024, cols), pieces = divide_up(cols, kLongRow);
    run_tasks(divide_up(rows, height) * pieces, rows * cols, [=](Index task) {
        Index top = task / pieces * height, left = task % pieces * kLongRow;
        for (Index row = top; row < smaller(rows, top + height); row++)
            sweep<E>(left, smaller(cols, left + kLongRow),
                     [&](auto lanes, Index col) { body(lanes, row, col); });
    });
}

template <class L>
JD_INLINE void accumulate(L lanes, float* to, Value<L> value) {
    lanes.store(to, lanes.load(to) + value);
}

template <class Body>
void scatter_cells(Index groups, Index rows, Index cols, Body body) {
    constexpr Index kBand = 64;
    Index bands = divide_up(cols, kBand);
    run_tasks(groups * bands, groups * rows * cols, [=](Index task) {
        Index group = task / bands, first = task % bands * kBand;
        for (Index row = 0; row < rows; row++)
            sweep<float>(first, smaller(cols, first + kBand),
                         [&](auto lanes, Index col) { body(lanes, group, row, col); });
    });
}

template <class T>
void add_parts(const T* partial, Index parts, Index count, double* sums);  // in loops.h

template <int K, class Body>
void column_sums(Index planes, Index rows, Index cols, double* sums, Body body) {
    Index run = clamped<Index>(4096 / larger<Index>(cols, 1), 8, 64);
    Index parts = clamped<Index>(rows / (8 * run), 1, 64), part_rows = divide_up(rows, parts);
    Index count = K * planes * cols;
    Scratch<double> scratch(parts * count);
    double* partial = scratch.get();
    memset(partial, 0, parts * count * sizeof(double));
    run_tasks(parts * planes, planes * rows * cols, [=](Index task) {
        Index part = task / planes, plane = task % planes;
        Index end = smaller(rows, (part + 1) * part_rows);
        double* mine = partial + part * count + plane * cols;
        for (Index first = part * part_rows; first < end; first += run)
            sweep<float>(0, cols, [&](auto lanes, Index col) {
                Value<decltype(lanes)> terms[K] = {};
                for (Index row = first; row < smaller(end, first + run); row++)
                    body(lanes, plane, row, col, terms);
                for (int k = 0; k < K; k++) {
                    float values[lanes.width];
                    lanes.store(values, terms[k]);
#pragma omp simd
                    for (int i = 0; i < lanes.width; i++)
                        mine[k * planes * cols + col + i] += values[i];
                }
            });
    });
    add_parts(partial, parts, count, sums);
}

template <class Body>
JD_INLINE double sum_span(Index begin, Index end, Body&& body) {
    constexpr WideLanes<float> wide;
    double total = 0;
    while (begin + wide.width <= end) {
        auto run = wide.fill(0);
        for (int i = 0; i < 64 && begin + wide.width <= end; i++, begin += wide.width)
            run += body(wide, begin);
        for (int i = 0; i < wide.width; i++) total += run[i];
    }
    for (; begin < end; begin++) total += body(Scalar(), begin);
    return total;
}

template <class Body>
void row_sums(Index rows, Index cols, float* sums, Body body) {
    run_tasks(rows, rows * cols / 4, [=](Index row) {
        sums[row] = sum_span(0, cols, [&](auto lanes, Index col) { return body(lanes, row, col); });
    });
}

template <class Body>
void add_total(Index count, double* total, Body body) {
    constexpr Index kPiece = 4096;
    std::vector<double> pieces(divide_up(count, kPiece));
    run_spans(count, kPiece, count, [=, sums = pieces.data()](Index begin, Index end) {
        sums[begin / kPiece] = sum_span(begin, end, body);
    });
    for (double piece : pieces) *total += piece;
}

// Threads advance together, so few items wait on another thread's; one ordered pass ends those.
template <class Body>
void settle(Index count, Body body) {
    std::vector<char> settled(count);
    auto attempt = [=, done = settled.data()](Index i) { done[i] = body(i); };
#pragma omp parallel for schedule(dynamic, 32) if (count >= kWorthThreads)
    for (Index i = 0; i < count; i++) run_task(attempt, i);
    for (Index i = 0; i < count; i++)
        if (!settled[i]) run_task(attempt, i);
}

template <class T>
T fetch(const T* from) {
    return *from;
}

// For values that other threads read or write during the same loop.
inline int shared_load(const int* from) { return __atomic_load_n(from, __ATOMIC_RELAXED); }
inline void shared_store(int* to, int value) { __atomic_store_n(to, value, __ATOMIC_RELAXED); }
inline void shared_or(int* to, int bits) { __atomic_fetch_or(to, bits, __ATOMIC_RELAXED); }
inline void shared_add(uint64_t* to, uint64_t value) {
    __atomic_fetch_add(to, value, __ATOMIC_RELAXED);
}
inline void shared_max(int* to, int value) {
    int seen = shared_load(to);
    while (seen < value && !__atomic_compare_exchange_n(to, &seen, value, true, __ATOMIC_RELAXED,
                                                        __ATOMIC_RELAXED)) {
    }
}

}  // namespace jd
