// Batch norm over the last axis, then an optional residual and an optional ReLU.
// `moments` is (2, C): the mean and the reciprocal standard deviation that were used.
#pragma once
#include "norm_statistics.h"

namespace jd {

// Sums are taken about a rough mean, so that a large mean does not swamp a small variance.
template <class T>
void batch_means(Tensor<T> x, double share, double* sums) {
    Index rows = x.rows(), channels = x.cols(), probes = smaller<Index>(rows, 32);
    Scratch<float> memory(channels);
    float* mean = memory.get();
    for_each_element(channels, [=] JD_BODY(auto lanes, Index c) {
        auto sum = lanes.fill(0);
        for (Index i = 0; i < probes; i++)
            sum += lanes.load(x + ((2 * i + 1) * rows / (2 * probes) * channels + c));
        lanes.store(mean + c, sum / float(probes));
    });
    column_sums<2>(1, rows, channels, sums,
                   [=] JD_BODY(auto lanes, Index, Index row, Index c, auto* terms) {
                       auto offset = lanes.load(x + (row * channels + c)) - lanes.load(mean + c);
                       terms[0] += offset;
                       terms[1] += offset * offset;
                   });
    for_each(channels, [=] JD_BODY(Index c) { uncentre(sums, channels, c, rows, mean[c], share); });
}

// The forward arithmetic, which the backward pass repeats rather than stores.
template <class T>
struct Normalizer {
    Tensor<T> x, residual;
    const float *weight, *bias, *moments;
    Index channels;
    bool rectify;

    template <class L>
    JD_INLINE Value<L> normal(L lanes, Index i, Index c) const {
        return (lanes.load(x + i) - lanes.load(moments + c)) * lanes.load(moments + channels + c);
    }
    template <class L>
    JD_INLINE Value<L> before_relu(L lanes, Index i, Index c) const {
        auto value = normal(lanes, i, c) * lanes.load(weight + c) + lanes.load(bias + c);
        return residual.size ? value + lanes.load(residual + i) : value;
    }
    template <class L>
    JD_INLINE Value<L> through_relu(L lanes, Index i, Index c, Value<L> gradient) const {
        if (!rectify) return gradient;
        return before_relu(lanes, i, c) > 0 ? gradient : lanes.fill(0);
    }
};

template <class T>
void batch_norm(Tensor<T> x, Tensor<float> weight, Tensor<float> bias, Tensor<T> residual,
                Tensor<float> stored_mean, Tensor<float> stored_variance, Tensor<double> pooled,
                Tensor<T> y, Tensor<float> moments, Tensor<float> next_mean,
                Tensor<float> next_variance, Tensor<double> own, bool use_batch, bool rectify,
                float epsilon, float momentum, double share) {
    Index rows = x.rows(), channels = x.cols();
    Statistics statistics{stored_mean,  stored_variance, next_mean, next_variance,
                          rows / share, use_batch,       epsilon,   momentum};
    BatchSums batch(pooled, own, 2 * channels);
    double* means = batch.values;
    if (use_batch && !batch.known) batch_means(x, share, means);
    if (batch.partial) return;
    for_each(channels, [=] JD_BODY(Index c) { statistics.settle(c, means, moments.data); });
    Normalizer<T> norm{x, residual, weight.data, bias.data, moments.data, channels, rectify};
    for_each_cell(rows, channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        auto value = norm.before_relu(lanes, row * channels + c, c);
        lanes.store(y + (row * channels + c), rectify ? relu(value) : value);
    });
}

template <class T>
void batch_norm_backward(Tensor<T> dy, Tensor<T> x, Tensor<float> weight, Tensor<float> bias,
                         Tensor<T> residual, Tensor<float> moments, Tensor<double> pooled,
                         Tensor<T> dx, Tensor<float> dweight, Tensor<float> dbias,
                         Tensor<T> dresidual, Tensor<double> own, bool use_batch, bool rectify,
                         double share) {
    Index rows = x.rows(), channels = x.cols();
    Normalizer<T> norm{x, residual, weight.data, bias.data, moments.data, channels, rectify};
    BatchSums batch(pooled, own, 2 * channels);
    if (!batch.known)
        column_sums<2>(1, rows, channels, batch.values,
                       [=] JD_BODY(auto lanes, Index, Index row, Index c, auto* terms) {
                           Index i = row * channels + c;
                           auto passed = norm.through_relu(lanes, i, c, lanes.load(dy + i));
                           terms[0] += passed;
                           terms[1] += passed * norm.normal(lanes, i, c);
                       });
    if (batch.partial) return;
    share_out(batch.values, share, dbias, dweight);
    float per_row = use_batch ? 1.f / rows : 0;
    for_each_cell(rows, channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Index i = row * channels + c;
        auto passed = norm.through_relu(lanes, i, c, lanes.load(dy + i));
        auto centred = passed - per_row * (lanes.load(dbias + c) +
                                           norm.normal(lanes, i, c) * lanes.load(dweight + c));
        lanes.store(dx + i,
                    centred * lanes.load(weight + c) * lanes.load(moments + (channels + c)));
        if (dresidual.size) lanes.store(dresidual + i, passed);
    });
}

}  // namespace jd
