// Which cells each position's window reads, as tables, so that kernels need not know about strides
// or borders. Gradients gather through the inverse table, which needs no atomics.
#pragma once
#include "loops.h"

namespace jd {

struct Windows {
    const int32_t* sources;  // (positions, taps): the cell that each tap reads
    Index positions, taps, cells;

    Windows(Tensor<int32_t> table, Index cell_count)
        : sources(table.data), positions(table.dim(0)), taps(table.dim(1)), cells(cell_count) {}

    // Calls visit(tap, cell) for a position. Both position and cell count through the whole batch.
    template <class Visit>
    JD_INLINE void each_tap(Index position, Visit visit) const {
        const int32_t* row = sources + position % positions * taps;
        Index first = position / positions * cells;
        for (Index tap = 0; tap < taps; tap++) visit(tap, first + row[tap]);
    }
};

struct WindowReaders {
    const int32_t *starts,
        *readers;  // a cell's readers are the (position, tap) pairs from its start
    Index positions, cells;

    WindowReaders(Tensor<int32_t> start_table, Tensor<int32_t> reader_table, Index position_count)
        : starts(start_table.data),
          readers(reader_table.data),
          positions(position_count),
          cells(start_table.size - 1) {}

    // Calls visit(position, tap) for each tap that reads a cell.
    template <class Visit>
    JD_INLINE void each_reader(Index cell, Visit visit) const {
        Index first = cell / cells * positions, own = cell % cells;
        for (Index i = starts[own], end = starts[own + 1]; i < end; i++)
            visit(first + readers[2 * i], readers[2 * i + 1]);
    }
};

// queries: (N, H', W', R). keys: (N, H, W, R). differences: (N, H'W', taps, R).
template <class In, class T>
void window_difference(Tensor<In> queries, Tensor<In> keys, Tensor<int32_t> sources,
                       Tensor<T> differences) {
    Windows windows(sources, keys.dim(1) * keys.dim(2));
    Index channels = keys.cols();
    for_each_cell(queries.rows(), channels, [=] JD_BODY(auto lanes, Index position, Index c) {
        auto query = lanes.load(queries + (position * channels + c));
        T* row = differences + (position * windows.taps * channels + c);
        windows.each_tap(position, [&](Index tap, Index cell) {
            lanes.store(row + tap * channels, query - lanes.load(keys + (cell * channels + c)));
        });
    });
}

template <class In, class T>
void window_difference_backward(Tensor<T> gradient, Tensor<int32_t> starts, Tensor<int32_t> readers,
                                Tensor<In> dqueries, Tensor<In> dkeys) {
    WindowReaders windows(starts, readers, gradient.dim(1));
    Index taps = gradient.dim(2), channels = gradient.cols();
    for_each_cell(dqueries.rows(), channels, [=] JD_BODY(auto lanes, Index position, Index c) {
        auto sum = lanes.fill(0);
        for (Index tap = 0; tap < taps; tap++)
            sum += lanes.load(gradient + ((position * taps + tap) * channels + c));
        lanes.store(dqueries + (position * channels + c), sum);
    });
    for_each_cell(dkeys.rows(), channels, [=] JD_BODY(auto lanes, Index cell, Index c) {
        auto sum = lanes.fill(0);
        windows.each_reader(cell, [&](Index position, Index tap) {
            sum -= lanes.load(gradient + ((position * taps + tap) * channels + c));
        });
        lanes.store(dkeys + (cell * channels + c), sum);
    });
}

}  // namespace jd
