// The parts of conv.h's convolution that need no library.
#pragma once
#include "loops.h"

namespace jd {

template <class T>
void make_filter(Tensor<float> weight, Tensor<float> scale, Tensor<T> filter) {
    Index length = weight.size / weight.dim(0);
    for_each_cell(weight.dim(0), length, [=] JD_BODY(auto lanes, Index o, Index i) {
        lanes.store(filter + (o * length + i),
                    lanes.load(weight + (o * length + i)) * (scale.size ? scale[o] : 1.f));
    });
}

// Takes dy back through the ReLU, unless y and dsum are absent, and sums it for the bias.
template <class T>
void conv_backward_output(Tensor<T> dy, Tensor<T> y, Tensor<T> dsum, Tensor<float> dbias) {
    Index filters = dy.cols();
    Scratch<double> sums(filters);
    column_sums<1>(1, dy.rows(), filters, sums.get(),
                   [=] JD_BODY(auto lanes, Index, Index row, Index o, auto* terms) {
                       Index i = row * filters + o;
                       auto passed = lanes.load(dy + i);
                       if (y.size) {
                           passed = lanes.load(y + i) > 0 ? passed : lanes.fill(0);
                           lanes.store(dsum + i, passed);
                       }
                       terms[0] += passed;
                   });
    narrow(sums.get(), dbias.data, filters);
}

}  // namespace jd
