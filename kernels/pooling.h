// Pooling and upsampling of (N, H, W, C) maps. A maximum's gradient goes to the first of its ties.
#pragma once
#include "loops.h"

namespace jd {

struct Pixel {
    Index image;
    int y, x;
};

struct Grid {
    int height, width;

    template <class T>
    explicit Grid(Tensor<T> map) : height(map.dim(1)), width(map.dim(2)) {}
    JD_INLINE Pixel pixel(Index row) const {
        Index line = row / width;
        return {line / height, int(line % height), int(row % width)};
    }
    JD_INLINE Index row(Index image, int y, int x) const {
        return (image * height + y) * width + x;
    }
};

// `winners` records which tap of each window held the maximum.
template <class T>
void max_pool(Tensor<T> x, Tensor<T> y, Tensor<T> winners, int size, int stride, int padding) {
    Grid from(x), to(y);
    Index channels = x.cols();
    for_each_cell(y.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Pixel at = to.pixel(row);
        int top = at.y * stride - padding, left = at.x * stride - padding;
        auto best = lanes.fill(-INFINITY), winner = lanes.fill(0);
        for (int i = larger(top, 0); i < smaller(top + size, from.height); i++)
            for (int j = larger(left, 0); j < smaller(left + size, from.width); j++) {
                auto value = lanes.load(x + (from.row(at.image, i, j) * channels + c));
                winner = value > best ? lanes.fill((i - top) * size + j - left) : winner;
                best = value != value ? value : larger(value, best);
            }
        lanes.store(y + (row * channels + c), best);
        lanes.store(winners + (row * channels + c), winner);
    });
}

template <class T>
void max_pool_backward(Tensor<T> dy, Tensor<T> winners, Tensor<T> dx, int size, int stride,
                       int padding) {
    Grid from(dx), to(dy);
    Index channels = dx.cols();
    for_each_cell(dx.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Pixel at = from.pixel(row);
        int y = at.y + padding, x = at.x + padding;
        auto sum = lanes.fill(0);
        for (int i = smaller(y / stride, to.height - 1); i >= 0 && y - i * stride < size; i--)
            for (int j = smaller(x / stride, to.width - 1); j >= 0 && x - j * stride < size; j--) {
                Index cell = to.row(at.image, i, j) * channels + c;
                float tap = (y - i * stride) * size + x - j * stride;
                sum += lanes.load(winners + cell) == tap ? lanes.load(dy + cell) : lanes.fill(0);
            }
        lanes.store(dx + (row * channels + c), sum);
    });
}

// The maximum of each run of `size` channels.
template <class T>
void channel_max(Tensor<T> x, Tensor<T> y, Tensor<uint8_t> winners, int size) {
    for_each(y.size, [=] JD_BODY(Index i) {
        float best = Scalar::load(x + i * size);
        int winner = 0;
        for (int k = 1; k < size; k++) {
            float value = Scalar::load(x + (i * size + k));
            winner = value > best ? k : winner;
            best = larger(value, best);
        }
        y[i] = x[i * size + winner];
        winners[i] = winner;
    });
}

template <class T>
void channel_max_backward(Tensor<T> dy, Tensor<uint8_t> winners, Tensor<T> dx, int size) {
    fill_zero(dx.data, dx.size);
    for_each(dy.size, [=] JD_BODY(Index i) { dx[i * size + winners[i]] = dy[i]; });
}

// y: (N, 1, 1, C), in float.
template <class T>
void global_average(Tensor<T> x, Tensor<float> y) {
    Index images = x.dim(0), area = x.dim(1) * x.dim(2), channels = x.cols();
    Scratch<double> sums(y.size);
    column_sums<1>(images, area, channels, sums.get(),
                   [=] JD_BODY(auto lanes, Index image, Index row, Index c, auto* terms) {
                       terms[0] +=
                           lanes.load(x + ((image * area + row) * channels + c)) * (1.f / area);
                   });
    narrow(sums.get(), y.data, y.size);
}

template <class T>
void global_average_backward(Tensor<float> dy, Tensor<T> dx) {
    Index area = dx.dim(1) * dx.dim(2), channels = dx.cols();
    for_each_cell(dx.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        lanes.store(dx + (row * channels + c),
                    lanes.load(dy + (row / area * channels + c)) * (1.f / area));
    });
}

// Nearest-neighbour doubling. An odd side of y ends on a single copy, or on a third.
template <class T>
void upsample(Tensor<T> x, Tensor<T> y) {
    Grid from(x), to(y);
    Index channels = x.cols();
    for_each_cell(y.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Pixel at = to.pixel(row);
        Index source = from.row(at.image, smaller(at.y / 2, from.height - 1),
                                smaller(at.x / 2, from.width - 1));
        lanes.store(y + (row * channels + c), lanes.load(x + (source * channels + c)));
    });
}

template <class T>
void upsample_backward(Tensor<T> dy, Tensor<T> dx) {
    Grid from(dx), to(dy);
    Index channels = dx.cols();
    for_each_cell(dx.rows(), channels, [=] JD_BODY(auto lanes, Index row, Index c) {
        Pixel at = from.pixel(row);
        int bottom = at.y + 1 == from.height ? to.height : 2 * at.y + 2;
        int right = at.x + 1 == from.width ? to.width : 2 * at.x + 2;
        auto sum = lanes.fill(0);
        for (int i = 2 * at.y; i < bottom; i++)
            for (int j = 2 * at.x; j < right; j++)
                sum += lanes.load(dy + (to.row(at.image, i, j) * channels + c));
        lanes.store(dx + (row * channels + c), sum);
    });
}

}  // namespace jd
