// Applies the transformation embedding zeta before the averaging instead of after it.
//
// zeta is linear in a mask's averaged values and in its weights, which sum to 1. So it can mix each
// cell's values and add its bias, and its part for the mask's weights becomes an offset for each
// tap. values and mixed: (N, H, W, Share * G), as (Share, G). offsets: (taps, Share * G). weight:
// (maps * Share, 1, 1, Share + taps), with one map for each mask or one for all.
#pragma once
#include "loops.h"

namespace jd {

// zeta as (Share + taps + 1, Share, G), the bias last.
inline void spread_embedding(Tensor<float> weight, Tensor<float> bias, int share, int masks,
                             float* spread) {
    int inputs = weight.cols(), rows = bias.size;
    for_each((inputs + 1) * share * masks, [=] JD_BODY(Index index) {
        int i = index, row = (i % masks * share + i / masks % share) % rows,
            input = i / masks / share;
        spread[i] = input < inputs ? weight[row * inputs + input] : bias[row];
    });
}

// Each mask's `Share` outputs from its inputs, by a (Share, Share, G) map with the given steps.
template <int Share>
void mix(Tensor<float> from, Tensor<float> to, const float* map, int input_step, int output_step,
         const float* bias) {
    int width = from.cols(), masks = width / Share;
    for_each_cell(from.rows(), masks, [=] JD_BODY(auto lanes, Index cell, Index g) {
        Value<decltype(lanes)> inputs[Share];
        for (int s = 0; s < Share; s++)
            inputs[s] = lanes.load(from + (cell * width + s * masks + g));
        for (int o = 0; o < Share; o++) {
            auto sum = bias ? lanes.load(bias + o * masks + g) : lanes.fill(0);
            for (int s = 0; s < Share; s++)
                sum += inputs[s] * lanes.load(map + s * input_step + o * output_step + g);
            lanes.store(to + (cell * width + o * masks + g), sum);
        }
    });
}

template <int Share>
void embed(Tensor<float> values, Tensor<float> weight, Tensor<float> bias, Tensor<float> mixed,
           Tensor<float> offsets) {
    int width = values.cols(), masks = width / Share, inputs = weight.cols();
    Scratch<float> zeta((inputs + 1) * width);
    spread_embedding(weight, bias, Share, masks, zeta.get());
    mix<Share>(values, mixed, zeta.get(), width, masks, zeta.get() + inputs * width);
    convert(zeta.get() + Share * width, offsets.data, offsets.size);
}

template <int Share>
void embed_backward(Tensor<float> dmixed, Tensor<float> doffsets, Tensor<float> values,
                    Tensor<float> weight, Tensor<float> bias, Tensor<float> dvalues,
                    Tensor<float> dweight, Tensor<float> dbias) {
    int width = values.cols(), masks = width / Share, inputs = weight.cols(), rows = bias.size;
    Scratch<float> zeta((inputs + 1) * width);
    spread_embedding(weight, bias, Share, masks, zeta.get());
    mix<Share>(dmixed, dvalues, zeta.get(), masks, width, nullptr);

    Scratch<double> memory((Share + 1) * width);
    double* sums = memory.get();  // (input or bias, output, G)
    column_sums<Share + 1>(Share, values.rows(), masks, sums,
                           [=] JD_BODY(auto lanes, Index o, Index cell, Index g, auto* terms) {
                               auto gradient = lanes.load(dmixed + (cell * width + o * masks + g));
                               for (int s = 0; s < Share; s++)
                                   terms[s] += gradient *
                                               lanes.load(values + (cell * width + s * masks + g));
                               terms[Share] += gradient;
                           });
    for_each(rows * (inputs + 1), [=] JD_BODY(Index index) {
        int row = int(index) / (inputs + 1), input = int(index) % (inputs + 1);
        double sum = 0;
        for (int g = row / Share; g < masks; g += rows / Share) {
            int channel = row % Share * masks + g;
            sum += input >= Share && input < inputs ? doffsets[(input - Share) * width + channel]
                                                    : sums[smaller(input, Share) * width + channel];
        }
        (input < inputs ? dweight[row * inputs + input] : dbias[row]) = sum;
    });
}

}  // namespace jd
