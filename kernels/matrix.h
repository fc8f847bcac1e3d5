// Products of the small matrices of a tile, which are too small to be worth a library's call.
#pragma once
#include "loops.h"

namespace jd {

struct Matrix {
    const float* data;
    int rows, cols, row_step, col_step;

    JD_INLINE Matrix(const float* values, int row_count, int col_count)
        : data(values), rows(row_count), cols(col_count), row_step(col_count), col_step(1) {}
    JD_INLINE Matrix transposed() const {
        Matrix other(data, cols, rows);
        other.row_step = col_step, other.col_step = row_step;
        return other;
    }
};

// a b + bias, where b and the output are row-major with `cols` columns.
struct Product {
    enum Finish {
        kStore,
        kRectify,
        kAdd,   // to the output
        kGate,  // the output becomes 0 where it was not positive, and the product elsewhere
    };
    enum { kRows = 8 };  // of a block: enough sums in flight to hide an FMA's latency

    Matrix a;
    const float* b;
    int cols;
    float* output;
    Finish finish = kStore;
    const float* bias = nullptr;

    JD_INLINE int blocks() const { return (a.rows + kRows - 1) / kRows; }

    template <class L>
    JD_DEVICE void compute(L lanes, int block, int col) const {
        // A last block that would overhang starts early instead.
        int first = larger(smaller(block * kRows, a.rows - kRows), 0);
        Value<L> sums[kRows];
        const float* rows[kRows];
        for (int r = 0; r < kRows; r++) {
            sums[r] = bias ? lanes.load(bias + col) : lanes.fill(0);
            rows[r] = a.data + Index(smaller(first + r, a.rows - 1)) * a.row_step;
        }
        const float* column = b + col;
        for (Index k = 0, end = Index(a.cols) * a.col_step; k < end;
             k += a.col_step, column += cols) {
            auto factor = lanes.load(column);
            for (int r = 0; r < kRows; r++) sums[r] += rows[r][k] * factor;
        }
        finish_rows(lanes, sums, first, col, block * kRows - first, a.rows);
    }

    // Writes those of a block's sums that lie in [from, to). Its first row is `first`.
    template <class L, int Rows>
    JD_DEVICE void finish_rows(L lanes, const Value<L> (&sums)[Rows], int first, int col, int from,
                               int to) const {
        Index step = cols;
        float* corner = output + first * step + col;
        auto each = [&](auto write) {
            JD_UNROLL
            for (int r = 0; r < Rows; r++)
                if (r >= from && r < to) write(corner + r * step, sums[r]);
        };
        if (finish == kStore)
            each([&](float* at, auto sum) { lanes.store(at, sum); });
        else if (finish == kRectify)
            each([&](float* at, auto sum) { lanes.store(at, relu(sum)); });
        else if (finish == kAdd)
            each([&](float* at, auto sum) { accumulate(lanes, at, sum); });
        else
            each([&](float* at, auto sum) {
                lanes.store(at, lanes.load(at) > 0 ? sum : lanes.fill(0));
            });
    }
};

}  // namespace jd
