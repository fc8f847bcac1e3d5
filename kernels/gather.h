// Weighted sums of a table's rows: the one sampling kernel of AlignConv, DCNv2 and RoIAlign.
//
// table: (1 or N, R, C). cells and weights: (N, P, K). samples: (N, P, C).
// A negative cell reads zero. Without weights, each is 1.
#pragma once
#include "loops.h"

namespace jd {

struct Taps {
    Tensor<int32_t> cells;
    Tensor<float> weights;
    Index per_point, per_image, rows;

    template <class T>
    Taps(Tensor<T> table, Tensor<int32_t> cell_table, Tensor<float> weight_table)
        : cells(cell_table),
          weights(weight_table),
          per_point(cells.dim(2)),
          per_image(cells.dim(1)),
          rows(table.dim(0) > 1 ? table.dim(1) : 0) {}

    // Calls visit(row, weight) for a point of an image. Both row and point count through the batch.
    template <class Visit>
    JD_INLINE void each(Index image, Index point, Visit visit) const {
        for (Index i = point * per_point; i < (point + 1) * per_point; i++)
            if (cells[i] >= 0) visit(image * rows + cells[i], weights.size ? weights[i] : 1.f);
    }
};

template <class T>
void gather(Tensor<T> table, Tensor<int32_t> cells, Tensor<float> weights, Tensor<T> samples) {
    Taps taps(table, cells, weights);
    Index channels = table.cols();
    for_each_cell(samples.rows(), channels, [=] JD_BODY(auto lanes, Index point, Index c) {
        auto sum = lanes.fill(0);
        taps.each(point / taps.per_image, point, [&](Index row, float weight) {
            sum += weight * lanes.load(table + (row * channels + c));
        });
        lanes.store(samples + (point * channels + c), sum);
    });
}

// For a table with N images.
template <class T>
void gather_backward(Tensor<T> dsamples, Tensor<int32_t> cells, Tensor<float> weights,
                     Tensor<T> dtable) {
    Taps taps(dtable, cells, weights);
    Index channels = dtable.cols();
    Scratch<float> memory(dtable.size);
    float* sums = memory.get();
    fill_zero(sums, dtable.size);
    scatter_cells(dtable.dim(0), taps.per_image, channels,
                  [=] JD_BODY(auto lanes, Index image, Index own, Index c) {
                      Index point = image * taps.per_image + own;
                      auto gradient = lanes.load(dsamples + (point * channels + c));
                      taps.each(image, point, [&](Index row, float weight) {
                          accumulate(lanes, sums + row * channels + c, weight * gradient);
                      });
                  });
    convert(sums, dtable.data, dtable.size);
}

template <class T>
void gather_backward_weights(Tensor<T> dsamples, Tensor<T> table, Tensor<int32_t> cells,
                             Tensor<float> dweights) {
    Taps taps(table, cells, dweights);
    Index channels = table.cols();
    row_sums(cells.size, channels, dweights.data, [=] JD_BODY(auto lanes, Index i, Index c) {
        Index point = i / taps.per_point, row = point / taps.per_image * taps.rows + cells[i];
        if (cells[i] < 0) return lanes.fill(0);
        return lanes.load(dsamples + (point * channels + c)) *
               lanes.load(table + (row * channels + c));
    });
}

}  // namespace jd
