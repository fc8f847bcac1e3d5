// Folds gamma's first batch norm into the queries and keys: norm(q - k) = q' - k'.
// queries: (N, H', W', C). keys: (N, H, W, C). Statistics are over every tap of every window.
#pragma once
#include "norm_statistics.h"
#include "window_taps.h"

namespace jd {

inline void fold_first_norm(Tensor<float> queries, Tensor<float> keys, Tensor<float> weight,
                            Tensor<float> bias, Tensor<float> stored_mean,
                            Tensor<float> stored_variance, Tensor<int32_t> sources,
                            Tensor<double> pooled, Tensor<float> new_queries,
                            Tensor<float> new_keys, Tensor<float> moments, Tensor<float> next_mean,
                            Tensor<float> next_variance, Tensor<double> own, bool use_batch,
                            float epsilon, float momentum, double share) {
    Windows windows(sources, keys);
    Index channels = keys.cols(), count = queries.rows() * windows.taps;
    Statistics statistics{stored_mean,   stored_variance, next_mean, next_variance,
                          count / share, use_batch,       epsilon,   momentum};
    BatchSums batch(pooled, own, 2 * channels);
    double* sums = batch.values;
    if (use_batch && !batch.known) {
        // Sums are taken about one difference, so that a large mean does not swamp the variance.
        column_sums<2>(1, queries.rows(), channels, sums,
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
            uncentre(sums, channels, c, count, queries[c] - keys[c], share);
        });
    }
    if (batch.partial) return;
    for_each(channels, [=] JD_BODY(Index c) { statistics.settle(c, sums, moments.data); });
    for_each_cell(keys.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Index i = row * channels + c;
        auto scale = lanes.load(weight + c) * lanes.load(moments + (channels + c));
        lanes.store(new_keys + i, scale * lanes.load(keys + i));
        if (i >= queries.size) return;
        auto centred = lanes.load(queries + i) - lanes.load(moments + c);
        lanes.store(new_queries + i, scale * centred + lanes.load(bias + c));
    });
}

inline void fold_first_norm_backward(
    Tensor<float> dnew_queries, Tensor<float> dnew_keys, Tensor<float> queries, Tensor<float> keys,
    Tensor<float> weight, Tensor<float> moments, Tensor<int32_t> sources, Tensor<int32_t> starts,
    Tensor<int32_t> readers, Tensor<double> pooled, Tensor<float> dqueries, Tensor<float> dkeys,
    Tensor<float> dweight, Tensor<float> dbias, Tensor<double> own, bool use_batch, double share) {
    Windows windows(sources, keys);
    WindowReaders inverse(starts, readers, windows.positions);
    Index channels = keys.cols();
    const float *mean = moments.data, *per_deviation = moments + channels;
    BatchSums batch(pooled, own, 2 * channels);
    if (!batch.known)
        column_sums<2>(1, keys.rows(), channels, batch.values,
                       [=] JD_BODY(auto lanes, Index, Index row, Index c, auto* terms) {
                           Index i = row * channels + c;
                           auto product = lanes.load(dnew_keys + i) * lanes.load(keys + i);
                           if (i < queries.size) {
                               auto gradient = lanes.load(dnew_queries + i);
                               terms[0] += gradient;
                               product +=
                                   gradient * (lanes.load(queries + i) - lanes.load(mean + c));
                           }
                           terms[1] += product * lanes.load(per_deviation + c);
                       });
    if (batch.partial) return;
    share_out(batch.values, share, dbias, dweight);

    float per_tap = use_batch ? 1. / (queries.rows() * windows.taps) : 0;
    for_each_cell(keys.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Index i = row * channels + c;
        auto centre = lanes.load(mean + c), unit = lanes.load(per_deviation + c);
        auto scale = lanes.load(weight + c) * unit;
        // What the statistics take from the gradients of some taps, given their summed differences.
        auto taken = [&](float taps, decltype(unit) sum) {
            return per_tap * (taps * lanes.load(dbias + c) +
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
