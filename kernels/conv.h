// Channels-last convolution: y = relu(x * (scale . weight) + bias + residual).
//
// Master weights are float, as (O, rows, cols, C). The `filter` is their copy in the activations'
// type, with the per-filter scale of a frozen batch norm folded in. `kept` is absent, or is memory
// that belongs to this filter and starts as zeros, where a driver may keep it in its own layout.
#pragma once
#include "loops.h"
#ifdef __CUDACC__
#include "cuda/conv.cuh"
#else
#include "cpu/conv.h"
#endif

namespace jd {

template <class T>
void conv_forward(Tensor<T> x, Tensor<T> filter, Tensor<float> bias, Tensor<T> residual,
                  Tensor<uint8_t> kept, Tensor<T> y, int stride, int padding, bool rectify) {
    convolve(ConvShape(x, filter, y, stride, padding), x.data, filter.data, kept,
             bias.size ? bias.data : nullptr, residual.size ? residual.data : nullptr, rectify,
             y.data);
}

template <class T>
void conv_backward_data(Tensor<T> dy, Tensor<T> filter, Tensor<T> dx, int stride, int padding) {
    convolve_backward_data(ConvShape(dx, filter, dy, stride, padding), dy.data, filter.data,
                           dx.data);
}

template <class T>
void conv_backward_weight(Tensor<T> dy, Tensor<T> x, Tensor<float> weight, Tensor<float> scale,
                          Tensor<float> dweight, Tensor<float> dscale, int stride, int padding) {
    convolve_backward_filter(ConvShape(x, weight, dy, stride, padding), dy.data, x.data,
                             dweight.data);
    Index length = weight.size / weight.dim(0);
    row_sums(scale.size, length, dscale.data, [=] JD_BODY(auto lanes, Index o, Index i) {
        auto dfilter = lanes.load(dweight + (o * length + i));
        lanes.store(dweight + (o * length + i), dfilter * scale[o]);
        return dfilter * lanes.load(weight + (o * length + i));
    });
}

}  // namespace jd
