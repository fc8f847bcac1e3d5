// Optimiser steps. Gradients are scaled and clipped by their global norm as they are read.
#pragma once
#include "loops.h"

namespace jd {

inline void add_squares(Tensor<float> gradient, Tensor<double> before, Tensor<double> after) {
    for_each(1, [=] JD_BODY(Index) { after[0] = before[0]; });
    add_total(gradient.size, after.data, [=] JD_BODY(auto lanes, Index i) {
        auto value = lanes.load(gradient + i);
        return value * value;
    });
}

// What to multiply gradients by, given their sum of squares. A `clip` of 0 means none. It is NaN,
// and the steps below then change nothing, if their norm or any of `losses` is not finite.
inline void clip_factor(Tensor<double> squares, Tensor<float> losses, Tensor<float> factor,
                        Tensor<float> norm, float clip) {
    for_each(1, [=] JD_BODY(Index) {
        norm[0] = std::sqrt(squares[0]);
        bool finite = std::isfinite(norm[0]);
        for (Index i = 0; i < losses.size; i++) finite &= std::isfinite(losses[i]);
        factor[0] = !finite ? NAN : clip > 0 && norm[0] > clip ? clip / norm[0] : 1;
    });
}

template <class L>
JD_INLINE void store_unless_skipped(L lanes, Tensor<float> factor, Tensor<float> before,
                                    Tensor<float> after, Index i, Value<L> value) {
    lanes.store(after + i, std::isnan(factor[0]) ? lanes.load(before + i) : value);
}

inline void unless_skipped(Tensor<float> factor, Tensor<float> before, Tensor<float> moved,
                           Tensor<float> after) {
    for_each_element(before.size, [=] JD_BODY(auto lanes, Index i) {
        store_unless_skipped(lanes, factor, before, after, i, lanes.load(moved + i));
    });
}

// The moments of an unused weight decay into denormals, which are slow on many CPUs.
template <class V>
JD_INLINE V flushed(V value) {
    return magnitude(value) < 1e-30f ? V{} : value;
}

inline void sgd_step(Tensor<float> gradient, Tensor<float> factor, Tensor<float> weight,
                     Tensor<float> velocity, Tensor<float> next_weight, Tensor<float> next_velocity,
                     float rate, float decay, float momentum) {
    for_each_element(weight.size, [=] JD_BODY(auto lanes, Index i) {
        auto value = lanes.load(weight + i);
        auto moved = momentum * lanes.load(velocity + i) + factor[0] * lanes.load(gradient + i) +
                     decay * value;
        store_unless_skipped(lanes, factor, velocity, next_velocity, i, flushed(moved));
        store_unless_skipped(lanes, factor, weight, next_weight, i, value - rate * moved);
    });
}

// `step` counts from 1.
inline void adamw_step(Tensor<float> gradient, Tensor<float> factor, Tensor<float> weight,
                       Tensor<float> mean, Tensor<float> square, Tensor<float> next_weight,
                       Tensor<float> next_mean, Tensor<float> next_square, float rate, float decay,
                       float beta1, float beta2, double step) {
    float mean_scale = 1 / (1 - std::pow(beta1, step)),
          square_scale = 1 / (1 - std::pow(beta2, step));
    for_each_element(weight.size, [=] JD_BODY(auto lanes, Index i) {
        auto value = factor[0] * lanes.load(gradient + i);
        auto first = beta1 * lanes.load(mean + i) + (1 - beta1) * value;
        auto second = beta2 * lanes.load(square + i) + (1 - beta2) * value * value;
        auto direction = first * mean_scale / (lanes.sqrt(second * square_scale) + 1e-8f);
        store_unless_skipped(lanes, factor, mean, next_mean, i, flushed(first));
        store_unless_skipped(lanes, factor, square, next_square, i, flushed(second));
        store_unless_skipped(lanes, factor, weight, next_weight, i,
                             lanes.load(weight + i) * (1 - rate * decay) - rate * direction);
    });
}

}  // namespace jd
