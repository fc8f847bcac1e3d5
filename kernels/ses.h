// The SES layer after its mask logits: softmax over the window, averaging, and the embedding zeta.
//
// G masks each serve `Share` value channels. Lanes run across the masks, so (G, Share) channels are
// regrouped as (Share, G) on the way in and back on the way out.
// `features` is zeta's input, (N, positions, Share + taps, G): the averaged values, then the masks.
// zeta's weight is (maps * Share, 1, 1, Share + taps), with one map for each mask or one for all.
// The SA layer has no zeta: its weight and bias are absent, and its result is the averaged values.
#pragma once
#include "window_taps.h"

namespace jd {

// Transposes each (height, width) block.
template <class From, class To>
void transpose_blocks(const From* from, To* to, Index size, Index height, Index width) {
    for_each(size / (height * width), [=] JD_BODY(Index block) {
        Index first = block * height * width;
        for (Index j = 0; j < width; j++)
            for (Index i = 0; i < height; i++)
                Scalar::store(to + first + j * height + i,
                              Scalar::load(from + first + i * width + j));
    });
}

// zeta as (inputs + 1, Share, G), the bias last.
template <int Share>
void spread_embedding(Tensor<float> weight, Tensor<float> bias, Index masks, float* spread) {
    Index inputs = weight.cols(), rows = bias.size;
    if (!rows) return;
    for_each((inputs + 1) * Share * masks, [=] JD_BODY(Index i) {
        Index row = (i % masks * Share + i / masks % Share) % rows, input = i / masks / Share;
        spread[i] = input < inputs ? weight[row * inputs + input] : bias[row];
    });
}

// logits: (N, positions, taps, G). values: (N, H, W, G * Share). result: (N, H', W', G * Share).
template <int Share, class T>
void ses_attend(Tensor<T> logits, Tensor<T> values, Tensor<float> weight, Tensor<float> bias,
                Tensor<int32_t> sources, Tensor<T> result, Tensor<T> features) {
    Windows windows(sources, values.dim(1) * values.dim(2));
    Index masks = logits.cols(), taps = windows.taps, inputs = Share + taps,
          channels = Share * masks;
    Scratch<float> value_memory(values.size), result_memory(result.size),
        zeta_memory((inputs + 1) * channels);
    float *regrouped = value_memory.get(), *embedded = result_memory.get(),
          *zeta = zeta_memory.get();
    transpose_blocks(values.data, regrouped, values.size, masks, Share);
    spread_embedding<Share>(weight, bias, masks, zeta);

    for_each_cell(result.rows(), masks, [=] JD_BODY(auto lanes, Index position, Index g) {
        using V = Value<decltype(lanes)>;
        const T* logit = logits + (position * taps * masks + g);
        T* feature = features + (position * inputs * masks + g);
        V top = lanes.load(logit), total{}, average[Share] = {}, output[Share] = {};
        for (Index tap = 1; tap < taps; tap++) top = larger(top, lanes.load(logit + tap * masks));
        windows.each_tap(position, [&](Index tap, Index cell) {
            V mask = lanes.exp(lanes.load(logit + tap * masks) - top);
            total += mask;
            lanes.store(feature + (Share + tap) * masks, mask);
            for (int s = 0; s < Share; s++)
                average[s] += mask * lanes.load(regrouped + cell * channels + s * masks + g);
            if (!bias.size) return;
            for (int s = 0; s < Share; s++) {
                output[s] += mask * lanes.load(zeta + (Share + tap) * channels + s * masks + g);
            }
        });
        V share = 1 / total;
        for (Index i = Share; i < inputs; i++)
            lanes.store(feature + i * masks, share * lanes.load(feature + i * masks));
        for (int s = 0; s < Share; s++) lanes.store(feature + s * masks, share * average[s]);
        for (int o = 0; o < Share; o++) {
            V value = share * average[o];
            if (bias.size) {
                for (int s = 0; s < Share; s++)
                    output[o] += average[s] * lanes.load(zeta + s * channels + o * masks + g);
                value = share * output[o] + lanes.load(zeta + inputs * channels + o * masks + g);
            }
            lanes.store(embedded + position * channels + o * masks + g, value);
        }
    });
    transpose_blocks(embedded, result.data, result.size, Share, masks);
}

// dresult: (positions, Share, G).
template <int Share, class T>
void embedding_gradient(const float* dresult, Tensor<T> features, Tensor<float> dweight,
                        Tensor<float> dbias) {
    Index masks = features.cols(), inputs = features.dim(2),
          positions = features.dim(0) * features.dim(1);
    Index rows = dbias.size, maps = rows / Share;
    Scratch<double> memory(Share * (inputs + 1) * masks);
    double* sums = memory.get();
    column_sums<Share>(
        inputs + 1, positions, masks, sums,
        [=] JD_BODY(auto lanes, Index input, Index position, Index g, auto* terms) {
            auto feature = input < inputs
                               ? lanes.load(features + ((position * inputs + input) * masks + g))
                               : lanes.fill(1);
            for (int o = 0; o < Share; o++)
                terms[o] += feature * lanes.load(dresult + (position * Share + o) * masks + g);
        });
    for_each(rows * (inputs + 1), [=] JD_BODY(Index i) {
        Index row = i / (inputs + 1), input = i % (inputs + 1);
        double sum = 0;
        for (Index g = row / Share; g < masks; g += maps)
            sum += sums[(row % Share * (inputs + 1) + input) * masks + g];
        (input < inputs ? dweight[row * inputs + input] : dbias[row]) = sum;
    });
}

template <int Share, class T>
void ses_attend_backward(Tensor<T> dresult, Tensor<T> features, Tensor<T> values,
                         Tensor<float> weight, Tensor<float> bias, Tensor<int32_t> sources,
                         Tensor<int32_t> starts, Tensor<int32_t> readers, Tensor<T> dlogits,
                         Tensor<T> dvalues, Tensor<float> dweight, Tensor<float> dbias) {
    Windows windows(sources, values.dim(1) * values.dim(2));
    WindowReaders inverse(starts, readers, windows.positions);
    Index masks = features.cols(), taps = windows.taps, inputs = Share + taps,
          channels = Share * masks;
    Scratch<float> value_memory(values.size), gradient_memory(dresult.size),
        zeta_memory((inputs + 1) * channels);
    float *regrouped = value_memory.get(), *gradient = gradient_memory.get(),
          *zeta = zeta_memory.get();
    transpose_blocks(values.data, regrouped, values.size, masks, Share);
    transpose_blocks(dresult.data, gradient, dresult.size, masks, Share);
    spread_embedding<Share>(weight, bias, masks, zeta);
    if (bias.size) embedding_gradient<Share>(gradient, features, dweight, dbias);

    // `gradient` passes back through zeta, and becomes that of the averaged values.
    for_each_cell(dresult.rows(), masks, [=] JD_BODY(auto lanes, Index position, Index g) {
        using V = Value<decltype(lanes)>;
        const T* mask = features + ((position * inputs + Share) * masks + g);
        T* dlogit = dlogits + (position * taps * masks + g);
        float* own = gradient + position * channels + g;
        V doutput[Share], daverage[Share], expected{};
        for (int o = 0; o < Share; o++) doutput[o] = lanes.load(own + o * masks);
        auto through_zeta = [&](Index input) {
            V sum{};
            for (int o = 0; o < Share; o++)
                sum += doutput[o] * lanes.load(zeta + input * channels + o * masks + g);
            return sum;
        };
        for (int s = 0; s < Share; s++)
            lanes.store(own + s * masks, daverage[s] = bias.size ? through_zeta(s) : doutput[s]);
        windows.each_tap(position, [&](Index tap, Index cell) {
            V dmask{};
            for (int s = 0; s < Share; s++)
                dmask += daverage[s] * lanes.load(regrouped + cell * channels + s * masks + g);
            if (bias.size) dmask += through_zeta(Share + tap);
            expected += dmask * lanes.load(mask + tap * masks);
            lanes.store(dlogit + tap * masks, dmask);
        });
        for (Index i = 0; i < taps * masks; i += masks)
            lanes.store(dlogit + i, lanes.load(mask + i) * (lanes.load(dlogit + i) - expected));
    });

    // `regrouped` now receives the values' gradient.
    for_each_cell(values.rows(), masks, [=] JD_BODY(auto lanes, Index cell, Index g) {
        Value<decltype(lanes)> sums[Share] = {};
        inverse.each_reader(cell, [&](Index position, Index tap) {
            auto mask = lanes.load(features + ((position * inputs + Share + tap) * masks + g));
            for (int s = 0; s < Share; s++)
                sums[s] += mask * lanes.load(gradient + position * channels + s * masks + g);
        });
        for (int s = 0; s < Share; s++)
            lanes.store(regrouped + cell * channels + s * masks + g, sums[s]);
    });
    transpose_blocks(regrouped, dvalues.data, dvalues.size, Share, masks);
}

}  // namespace jd
