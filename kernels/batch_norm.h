// Batch norm over the last axis, then an optional residual and an optional ReLU.
// `moments` is (2, C): the mean and the reciprocal standard deviation that were used.
#pragma once
#include "norm_statistics.h"

namespace jd {

// Sums are taken about a rough mean, so that a large mean does not swamp a small variance.
template <class T>
void batch_moments(Tensor<T> x, float* mean, float* variance) {
    Index rows = x.rows(), channels = x.cols(), probes = smaller<Index>(rows, 32);
    Scratch<double> memory(2 * channels);
    double* sums = memory.get();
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
    for_each(channels, [=] JD_BODY(Index c) {
        double offset = sums[c] / rows;
        mean[c] += offset;
        variance[c] = relu(sums[channels + c] / rows - offset * offset);
    });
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
                Tensor<float> stored_mean, Tensor<float> stored_variance, Tensor<T> y,
                Tensor<float> moments, Tensor<float> next_mean, Tensor<float> next_variance,
                bool use_batch, bool rectify, float epsilon, float momentum) {
    Index rows = x.rows(), channels = x.cols();
    Statistics statistics{stored_mean, stored_variance, next_mean, next_variance,
                          rows,        use_batch,       epsilon,   momentum};
    if (use_batch) batch_moments(x, moments.data, moments + channels);
    for_each(channels, [=] JD_BODY(Index c) {
        statistics.settle(c, moments[c], moments[channels + c], moments.data);
    });
    Normalizer<T> norm{x, residual, weight.data, bias.data, moments.data, channels, rectify};
    for_each_cell(rows, channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        auto value = norm.before_relu(lanes, row * channels + c, c);
        lanes.store(y + (row * channels + c), rectify ? relu(value) : value);
    });
}

template <class T>
void batch_norm_backward(Tensor<T> dy, Tensor<T> x, Tensor<float> weight, Tensor<float> bias,
                         Tensor<T> residual, Tensor<float> moments, Tensor<T> dx,
                         Tensor<float> dweight, Tensor<float> dbias, Tensor<T> dresidual,
                         bool use_batch, bool rectify) {
    Index rows = x.rows(), channels = x.cols();
    Normalizer<T> norm{x, residual, weight.data, bias.data, moments.data, channels, rectify};
    Scratch<double> sums(2 * channels);
    column_sums<2>(1, rows, channels, sums.get(),
                   [=] JD_BODY(auto lanes, Index, Index row, Index c, auto* terms) {
                       Index i = row * channels + c;
                       auto passed = norm.through_relu(lanes, i, c, lanes.load(dy + i));
                       terms[0] += passed;
                       terms[1] += passed * norm.normal(lanes, i, c);
                   });
    narrow(sums.get(), dbias.data, channels);
    narrow(sums.get() + channels, dweight.data, channels);
    float share = use_batch ? 1.f / rows : 0;
    for_each_cell(rows, channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Index i = row * channels + c;
        auto passed = norm.through_relu(lanes, i, c, lanes.load(dy + i));
        auto centred = passed - share * (lanes.load(dbias + c) +
                                         norm.normal(lanes, i, c) * lanes.load(dweight + c));
        lanes.store(dx + i,
                    centred * lanes.load(weight + c) * lanes.load(moments + (channels + c)));
        if (dresidual.size) lanes.store(dresidual + i, passed);
    });
}

}  // namespace jd
