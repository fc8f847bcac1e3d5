// Bilinear sampling of (N, H, W, C) maps, and the points at which AlignConv samples.
// Cell centres are at whole coordinates, and everything outside the map is zero.
#pragma once
#include "loops.h"

namespace jd {

// A point's four cells. One outside the map has weight 0.
struct Bilinear {
    int cells[4];
    float weights[4];
};

// points: (..., 2) as (x, y).
inline void locate(Tensor<float> points, int height, int width, Bilinear* located) {
    for_each(points.rows(), [=] JD_BODY(Index i) {
        // The clamp also sends NaN outside the map.
        float x = clamped(points[2 * i], -1.f, float(width)),
              y = clamped(points[2 * i + 1], -1.f, float(height));
        int left = std::floor(x), top = std::floor(y);
        for (int k = 0; k < 4; k++) {
            int col = left + k % 2, row = top + k / 2;
            bool inside = col >= 0 && col < width && row >= 0 && row < height;
            located[i].cells[k] = inside ? row * width + col : 0;
            located[i].weights[k] = inside ? (1 - std::abs(x - col)) * (1 - std::abs(y - row)) : 0;
        }
    });
}

// points: (N, ..., 2). samples: (N, ...) with C values a point.
template <class T>
void sample(Tensor<T> map, Tensor<float> points, Tensor<T> samples) {
    Index channels = map.cols(), image_size = map.size / map.dim(0),
          per_image = points.rows() / map.dim(0);
    Scratch<Bilinear> memory(points.rows());
    Bilinear* located = memory.get();
    locate(points, map.dim(1), map.dim(2), located);
    for_each_cell(points.rows(), channels, [=] JD_BODY(auto lanes, Index point, Index c) {
        const T* image = map + (point / per_image * image_size + c);
        auto sum = lanes.fill(0);
        for (int k = 0; k < 4; k++)
            sum +=
                located[point].weights[k] * lanes.load(image + located[point].cells[k] * channels);
        lanes.store(samples + (point * channels + c), sum);
    });
}

template <class T>
void sample_backward(Tensor<T> dsamples, Tensor<float> points, Tensor<T> dmap) {
    Index images = dmap.dim(0), channels = dmap.cols(), image_size = dmap.size / images;
    Index per_image = points.rows() / images;
    Scratch<Bilinear> located_memory(points.rows());
    Scratch<float> sum_memory(dmap.size);
    Bilinear* located = located_memory.get();
    float* sums = sum_memory.get();
    locate(points, dmap.dim(1), dmap.dim(2), located);
    fill_zero(sums, dmap.size);
    scatter_cells(
        images, per_image, channels, [=] JD_BODY(auto lanes, Index image, Index row, Index c) {
            Index point = image * per_image + row;
            Bilinear at = located[point];
            auto gradient = lanes.load(dsamples + (point * channels + c));
            for (int k = 0; k < 4; k++)
                if (at.weights[k] != 0)
                    accumulate(lanes, sums + image * image_size + at.cells[k] * channels + c,
                               at.weights[k] * gradient);
        });
    convert(sums, dmap.data, dmap.size);
}

// A 3x3 grid on each box, row by row. boxes: (..., 5) in pixels. points: (..., 9, 2) in cells.
inline void box_taps(Tensor<float> boxes, Tensor<float> points, float stride) {
    for_each(boxes.rows(), [=] JD_BODY(Index i) {
        const float* box = boxes + i * 5;
        float cos = std::cos(box[4]), sin = std::sin(box[4]);
        for (int tap = 0; tap < 9; tap++) {
            float u = (tap % 3 - 1) * box[2] / 3, v = (tap / 3 - 1) * box[3] / 3;
            points[(i * 9 + tap) * 2] = (box[0] + u * cos - v * sin) / stride;
            points[(i * 9 + tap) * 2 + 1] = (box[1] + u * sin + v * cos) / stride;
        }
    });
}

}  // namespace jd
