// Folds gamma's first batch norm into the queries and keys: norm(q - k) = q' - k'.
// queries: (N, H', W', C). keys: (N, H, W, C). Statistics are over every tap of every window.
#pragma once
#include "norm_statistics.h"
#include "window_taps.h"

namespace jd {

inline void fold_first_norm(Tensor<float> queries, Tensor<float> keys, Tensor<float> weight,
                            Tensor<float> bias, Tensor<float> stored_mean,
                            Tensor<float> stored_variance, Tensor<int32_t> sources,
                            Tensor<float> new_queries, Tensor<float> new_keys,
                            Tensor<float> moments, Tensor<float> next_mean,
                            Tensor<float> next_variance, bool use_batch, float epsilon,
                            float momentum) {
    Windows windows(sources, keys);
    Index channels = keys.cols(), count = queries.rows() * windows.taps;
    Statistics statistics{stored_mean, stored_variance, next_mean, next_variance,
                          count,       use_batch,       epsilon,   momentum};
    Scratch<double> memory(2 * channels);
    double* sums = memory.get();
    // Sums are taken about one difference, so that a large mean does not swamp the variance.
    column_sums<2>(1, use_batch ? queries.rows() : 0, channels, sums,
                   [=] JD_BODY(auto lanes, Index, Index position, Index c, auto* terms) {
                       auto rough = lanes.load(queries + c) - lanes.load(keys + c);
                       auto query = lanes.load(queries + (position * channels + c)) - rough;
                       auto sum = lanes.fill(0), squares = sum;
                       windows.each_tap(position, [&](int, Index cell) {
                           auto offset = query - lanes.load(keys + (cell * channels + c));
                           sum += offset, squares += offset * offset;
                       });
                       terms[0] += sum, terms[1] += squares;
                   });
    for_each(channels, [=] JD_BODY(Index c) {
        double offset = sums[c] / count;
        statistics.settle(c, offset + (queries[c] - keys[c]),
                          relu(sums[channels + c] / count - offset * offset), moments.data);
    });
    for_each_cell(keys.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Index i = row * channels + c;
        auto scale = lanes.load(weight + c) * lanes.load(moments + (channels + c));
        lanes.store(new_keys + i, scale * lanes.load(keys + i));
        if (i >= queries.size) return;
        auto centred = lanes.load(queries + i) - lanes.load(moments + c);
        lanes.store(new_queries + i, scale * centred + lanes.load(bias + c));
    });
}

inline void fold_first_norm_backward(Tensor<float> dnew_queries, Tensor<float> dnew_keys,
                                     Tensor<float> queries, Tensor<float> keys,
                                     Tensor<float> weight, Tensor<float> moments,
                                     Tensor<int32_t> sources, Tensor<int32_t> starts,
                                     Tensor<int32_t> readers, Tensor<float> dqueries,
                                     Tensor<float> dkeys, Tensor<float> dweight,
                                     Tensor<float> dbias, bool use_batch) {
    Windows windows(sources, keys);
    WindowReaders inverse(starts, readers, windows.positions);
    Index channels = keys.cols();
    const float *mean = moments.data, *per_deviation = moments + channels;
    Scratch<double> sums(2 * channels);
    column_sums<2>(1, keys.rows(), channels, sums.get(),
                   [=] JD_BODY(auto lanes, Index, Index row, Index c, auto* terms) {
                       Index i = row * channels + c;
                       auto product = lanes.load(dnew_keys + i) * lanes.load(keys + i);
                       if (i < queries.size) {
                           auto gradient = lanes.load(dnew_queries + i);
                           terms[0] += gradient;
                           product += gradient * (lanes.load(queries + i) - lanes.load(mean + c));
                       }
                       terms[1] += product * lanes.load(per_deviation + c);
                   });
    narrow(sums.get(), dbias.data, channels);
    narrow(sums.get() + channels, dweight.data, channels);

    float share = use_batch ? 1. / (queries.rows() * windows.taps) : 0;
    for_each_cell(keys.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Index i = row * channels + c;
        auto centre = lanes.load(mean + c), unit = lanes.load(per_deviation + c);
        auto scale = lanes.load(weight + c) * unit;
        // What the statistics take from the gradients of some taps, given their summed differences.
        auto taken = [&](float taps, decltype(unit) sum) {
            return share * (taps * lanes.load(dbias + c) +
                            (sum - taps * centre) * unit * lanes.load(dweight + c));
        };
        auto sum = lanes.fill(0);
        float taps = inverse.each_reader(
            row, [&](Index position) { sum += lanes.load(queries + (position * channels + c)); });
        auto lost = taken(taps, sum - taps * lanes.load(keys + i));
        lanes.store(dkeys + i, scale * (lanes.load(dnew_keys + i) + lost));
        if (i >= queries.size) return;
        sum = float(windows.taps) * lanes.load(queries + i);
        windows.each_tap(row,
                         [&](int, Index cell) { sum -= lanes.load(keys + (cell * channels + c)); });
        lanes.store(dqueries + i,
                    scale * (lanes.load(dnew_queries + i) - taken(windows.taps, sum)));
    });
}

}  // namespace jd
