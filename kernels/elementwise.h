// Whole-tensor arithmetic. Jittor's own runs on one CPU thread, and truncates to bfloat16.
#pragma once
#include "loops.h"

namespace jd {

template <class From, class To>
void cast(Tensor<From> from, Tensor<To> to) {
    convert(from.data, to.data, from.size);
}

template <class T>
void add(Tensor<T> a, Tensor<T> b, Tensor<T> sum) {
    for_each_element(a.size, [=] JD_BODY(auto lanes, Index i) {
        lanes.store(sum + i, lanes.load(a + i) + lanes.load(b + i));
    });
}

// pixels: (..., C). mean and deviation: (C,).
template <class T>
void standardize(Tensor<uint8_t> pixels, Tensor<float> mean, Tensor<float> deviation,
                 Tensor<T> result) {
    Index channels = pixels.cols();
    for_each(pixels.rows(), [=] JD_BODY(Index row) {
        for (Index c = 0, i = row * channels; c < channels; c++, i++)
            Scalar::store(result + i, (pixels[i] - mean[c]) / deviation[c]);
    });
}

// SplitMix64's finaliser: the noise is a function of the seed and the position alone.
JD_INLINE uint64_t scramble(uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
}

// Gaussian noise, two values at a time by the Box-Muller transform.
template <class T>
void add_noise(Tensor<T> clean, Tensor<T> noisy, float deviation, uint64_t seed) {
    for_each(divide_up(clean.size, 2), [=] JD_BODY(Index pair) {
        uint64_t bits = scramble(scramble(seed) + pair * 0x9e3779b97f4a7c15);
        float radius = deviation * std::sqrt(-2 * std::log(((bits >> 40) + 1) * 0x1p-24f));
        float angle = (bits & 0xffffff) * (0x1p-24f * 6.28318531f);
        float noise[2] = {radius * std::cos(angle), radius * std::sin(angle)};
        for (Index i = 2 * pair; i < smaller(2 * pair + 2, clean.size); i++)
            Scalar::store(noisy + i, Scalar::load(clean + i) + noise[i & 1]);
    });
}

}  // namespace jd
