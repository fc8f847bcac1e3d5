// Folds gamma's second batch norm into the linear map before it: norm(W h) = W' h + b'.
//
// The batch statistics of W h follow exactly from h's mean and covariance, so one pass over the
// tiles finds them, and one more takes their gradient back to the queries and keys.
// linear: (R, 1, 1, C). folded: (R, C + 1), the bias last. spread: (C + 1, C), the covariance and
// then the mean. centre: (C,), the first norm's shift, whose ReLU is a rough mean of h.
#pragma once
#include "norm_statistics.h"
#include "ses_tiles.h"

namespace jd {

// A rank's part of the (C + 1, C) means of u u' and then of u, where u = h - relu(centre).
inline void relation_means(Relations relations, const float* centre, double share, double* means) {
    int channels = relations.channels;
    Index count = relations.positions * relations.windows.taps, square = channels * channels;
    for_each_tile(relations.tiles, 0, relations.floats(channels), square + channels, means,
                  [=] JD_BODY(Team team, Index index, float* h, float* partial) {
                      Tile tile = relations.tile(index);
                      relations.compute(team, tile, h, centre);
                      Matrix rows(h, tile.rows, channels);
                      relations.multiply(team,
                                         {rows.transposed(), h, channels, partial, Product::kAdd});
                      relations.add_columns(team, tile, h, channels, partial + square);
                  });
    for_each(square + channels, [=] JD_BODY(Index i) { means[i] *= share / count; });
}

// weighted: (R, C), each row of the linear map times the covariance.
inline void fold_second_norm(Tensor<float> queries, Tensor<float> keys, Tensor<float> linear,
                             Tensor<float> weight, Tensor<float> bias, Tensor<float> stored_mean,
                             Tensor<float> stored_variance, Tensor<float> centre,
                             Tensor<int32_t> sources, Tensor<double> pooled, Tensor<float> folded,
                             Tensor<float> spread, Tensor<float> weighted, Tensor<float> moments,
                             Tensor<float> next_mean, Tensor<float> next_variance,
                             Tensor<double> own, bool use_batch, float epsilon, float momentum,
                             bool rounded, double share) {
    Relations relations(queries, keys, sources, rounded);
    Index channels = linear.cols(), outputs = weight.size;
    Statistics statistics{stored_mean,
                          stored_variance,
                          next_mean,
                          next_variance,
                          relations.positions * relations.windows.taps / share,
                          use_batch,
                          epsilon,
                          momentum};
    Index square = channels * channels;
    BatchSums batch(pooled, own, square + channels);
    const double *products = batch.values, *means = products + square;
    if (use_batch && !batch.known) relation_means(relations, centre.data, share, batch.values);
    if (batch.partial) return;
    for_each(spread.size, [=] JD_BODY(Index i) {
        spread[i] = !use_batch   ? 0
                    : i < square ? products[i] - means[i / channels] * means[i % channels]
                                 : means[i - square] + relu(centre[i - square]);
    });
    for_each_cell(outputs, channels, [=] JD_BODY(auto lanes, Index o, Index c) {
        auto sum = lanes.fill(0);
        for (Index i = 0; use_batch && i < channels; i++)
            sum += linear[o * channels + i] * lanes.load(spread + (i * channels + c));
        lanes.store(weighted + (o * channels + c), sum);
    });
    for_each(outputs, [=] JD_BODY(Index o) {
        const float* row = linear + o * channels;
        double mean = 0, variance = 0;
        for (Index c = 0; c < channels; c++)
            mean += row[c] * spread[channels * channels + c],
                variance += row[c] * weighted[o * channels + c];
        statistics.settle(o, mean, relu(variance), moments.data);
        float scale = weight[o] * moments[outputs + o];
        for (Index c = 0; c < channels; c++) folded[o * (channels + 1) + c] = scale * row[c];
        folded[o * (channels + 1) + channels] = bias[o] - scale * moments[o];
    });
}

inline void fold_second_norm_backward(
    Tensor<float> dfolded, Tensor<float> queries, Tensor<float> keys, Tensor<float> linear,
    Tensor<float> weight, Tensor<float> spread, Tensor<float> weighted, Tensor<float> moments,
    Tensor<int32_t> sources, Tensor<float> dqueries, Tensor<float> dkeys, Tensor<float> dlinear,
    Tensor<float> dweight, Tensor<float> dbias, bool use_batch, bool rounded) {
    Relations relations(queries, keys, sources, rounded);
    int channels = linear.cols(), outputs = weight.size;
    // Through the statistics, the gradient of every h is `slope` h + `offset`.
    Scratch<float> memory(channels * channels + channels + 2 * outputs);
    float *slope = memory.get(), *offset = slope + channels * channels;
    float *by_mean = offset + channels, *by_variance = by_mean + outputs;
    float per_tap = 1. / (relations.positions * relations.windows.taps);
    for_each(outputs, [=] JD_BODY(Index o) {
        const float *row = linear + o * channels, *drow = dfolded + o * (channels + 1);
        float unit = moments[outputs + o], scale = weight[o] * unit;
        double dscale = -double(drow[channels]) * moments[o];
        for (int c = 0; c < channels; c++) dscale += double(drow[c]) * row[c];
        dweight[o] = dscale * unit, dbias[o] = drow[channels];
        float dmean = -scale * drow[channels], twice_dvariance = -dscale * scale * unit * unit;
        for (int c = 0; c < channels; c++)  // without batch statistics, the last two terms are 0
            dlinear[o * channels + c] = scale * drow[c] + dmean * spread[channels * channels + c] +
                                        twice_dvariance * weighted[o * channels + c];
        by_variance[o] = per_tap * twice_dvariance;
        by_mean[o] = per_tap * dmean - by_variance[o] * moments[o];
    });
    fill_zero(dkeys.data, dkeys.size);
    if (!use_batch) return fill_zero(dqueries.data, dqueries.size);
    for_each_cell(channels + 1, channels, [=] JD_BODY(auto lanes, Index i, Index c) {
        auto sum = lanes.fill(0);
        for (int o = 0; o < outputs; o++)
            sum += (i < channels ? by_variance[o] * linear[o * channels + i] : by_mean[o]) *
                   lanes.load(linear + (o * channels + c));
        lanes.store(slope + i * channels + c, sum);
    });
    for_each_tile(relations.tiles, relations.reach, 2 * relations.floats(channels), 0, nullptr,
                  [=] JD_BODY(Team team, Index index, float* h, float*) {
                      Tile tile = relations.tile(index);
                      float* dh = h + relations.floats(channels);
                      relations.compute(team, tile, h);
                      relations.multiply(
                          team,
                          {{h, tile.rows, channels}, slope, channels, dh, Product::kStore, offset});
                      relations.backward(team, tile, dh, dqueries.data, dkeys.data);
                  });
}

}  // namespace jd
