// Whole-tensor arithmetic. Jittor's own runs on one CPU thread, and truncates to bfloat16.
#pragma once
#include "loops.h"
#include "random.h"

namespace jd {

template <class From, class To>
void cast(Tensor<From> from, Tensor<To> to) {
    convert(from.data, to.data, from.size);
}

// Copies `channels` values of each row, and reorders them from (height, width) to (width, height).
template <class From, class To>
void regroup_rows(const From* from, Index from_step, To* to, Index to_step, Index rows,
                  int channels, int height) {
    int width = channels / height;
    for_each(rows, [=] JD_BODY(Index row) {
        const From* source = from + row * from_step;
        for (int j = 0; j < width; j++)
            for (int i = 0; i < height; i++)
                Scalar::store(to + (row * to_step + j * height + i),
                              Scalar::load(source + i * width + j));
    });
}

// A cast that also reorders the last axis.
template <class From, class To>
void regroup(Tensor<From> from, Tensor<To> to, int height) {
    regroup_rows(from.data, from.cols(), to.data, to.cols(), from.rows(), from.cols(), height);
}

template <class T>
void add(Tensor<T> a, Tensor<T> b, Tensor<T> sum) {
    for_each_element(a.size, [=] JD_BODY(auto lanes, Index i) {
        lanes.store(sum + i, lanes.load(a + i) + lanes.load(b + i));
    });
}

template <class T>
void scale(Tensor<T> x, Tensor<float> factor, Tensor<T> product) {
    for_each_element(x.size, [=] JD_BODY(auto lanes, Index i) {
        lanes.store(product + i, lanes.load(x + i) * factor[0]);
    });
}

// Copies `length` values of each row.
template <class From, class To>
void copy_rows(const From* from, Index from_step, To* to, Index to_step, Index rows, Index length) {
    for_each_cell(rows, length, [=] JD_BODY(auto lanes, Index row, Index i) {
        lanes.store(to + row * to_step + i, lanes.load(from + row * from_step + i));
    });
}

// Along the second axis.
template <class T>
void join(Tensor<T> a, Tensor<T> b, Tensor<T> joined) {
    Index rows = a.dim(0), first = a.size / rows, second = b.size / rows;
    copy_rows(a.data, first, joined.data, first + second, rows, first);
    copy_rows(b.data, second, joined + first, first + second, rows, second);
}

template <class T>
void join_backward(Tensor<T> djoined, Tensor<T> da, Tensor<T> db) {
    Index rows = da.dim(0), first = da.size / rows, second = db.size / rows;
    copy_rows(djoined.data, first + second, da.data, first, rows, first);
    copy_rows(djoined + first, first + second, db.data, second, rows, second);
}

// Along the last axis, into float parts, of which the last two may be absent. `a` is regrouped.
template <class T>
void split(Tensor<T> joined, Tensor<float> a, Tensor<float> b, Tensor<float> c, int height) {
    Index rows = joined.rows(), step = joined.cols();
    regroup_rows(joined.data, step, a.data, a.cols(), rows, a.cols(), height);
    copy_rows(joined + a.cols(), step, b.data, b.cols(), rows, b.cols());
    copy_rows(joined + (step - c.cols()), step, c.data, c.cols(), rows, c.cols());
}

template <class T>
void split_backward(Tensor<float> da, Tensor<float> db, Tensor<float> dc, Tensor<T> djoined,
                    int height) {
    Index rows = djoined.rows(), step = djoined.cols();
    regroup_rows(da.data, da.cols(), djoined.data, step, rows, da.cols(), da.cols() / height);
    copy_rows(db.data, db.cols(), djoined + da.cols(), step, rows, db.cols());
    copy_rows(dc.data, dc.cols(), djoined + (step - dc.cols()), step, rows, dc.cols());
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

// Gaussian noise, two values at a time by the Box-Muller transform. `first` numbers image 0.
template <class T>
void add_noise(Tensor<T> clean, Tensor<T> noisy, float deviation, uint64_t seed, Index first) {
    Index images = clean.dim(0), each = clean.size / larger<Index>(images, 1),
          pairs = divide_up(each, 2);
    for_each(images * pairs, [=] JD_BODY(Index pair) {
        uint64_t bits = random_bits(seed, first * pairs + pair);
        float radius = deviation * std::sqrt(-2 * std::log(((bits >> 40) + 1) * 0x1p-24f));
        float angle = (bits & 0xffffff) * (0x1p-24f * 6.28318531f);
        Index image = each % 2 ? pair / pairs : 0, i = 2 * pair - image;
        Scalar::store(noisy + i, Scalar::load(clean + i) + radius * std::cos(angle));
        if (each % 2 == 0 || i + 1 < (image + 1) * each)
            Scalar::store(noisy + (i + 1),
                          Scalar::load(clean + (i + 1)) + radius * std::sin(angle));
    });
}

}  // namespace jd
