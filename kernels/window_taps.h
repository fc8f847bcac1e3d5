// Which cells each position's window reads, as tables, so that kernels need not know about strides
// or borders.
#pragma once
#include "loops.h"

namespace jd {

struct Windows {
    const int32_t* sources;  // (positions, taps): the cell that each tap reads
    int positions, taps, cells;

    // `map` is the (N, H, W, C) tensor that is read.
    template <class T>
    Windows(Tensor<int32_t> table, Tensor<T> map)
        : sources(table.data),
          positions(table.dim(0)),
          taps(table.dim(1)),
          cells(map.dim(1) * map.dim(2)) {}

    // Calls visit(tap, cell) for a position. Both position and cell count through the whole batch.
    template <class Visit>
    JD_INLINE void each_tap(unsigned position, Visit visit) const {
        const int32_t* row = sources + Index(position % positions) * taps;
        Index first = Index(position / positions) * cells;
        for (int tap = 0; tap < taps; tap++) visit(tap, first + row[tap]);
    }
};

struct WindowReaders {
    const int32_t *starts, *readers;  // the positions that read a cell are listed from its start
    int positions, cells;

    WindowReaders(Tensor<int32_t> start_table, Tensor<int32_t> reader_table, int position_count)
        : starts(start_table.data),
          readers(reader_table.data),
          positions(position_count),
          cells(start_table.size - 1) {}

    // Calls visit(position) for each tap that reads a cell, and returns their number.
    template <class Visit>
    JD_INLINE int each_reader(unsigned cell, Visit visit) const {
        Index first = Index(cell / cells) * positions;
        int start = starts[cell % cells], end = starts[cell % cells + 1];
        for (int i = start; i < end; i++) visit(first + readers[i]);
        return end - start;
    }
};

}  // namespace jd
