// Draws the anchors or regions that a two-stage detector trains on.
#pragma once
#include "matching.h"
#include "random.h"
#include "sort.h"

namespace jd {

// Each image gets up to `max_positives` positives, then background up to S in all, then padding.
// Upright boxes (1 or N, A, 5) are left out if empty, or over `margin` outside the image.
// matches: (N, A). indices and drawn: (N, S), padded with -1 and kIgnored. count: all that were
// drawn. The draw depends on the seed, and on each image's number counted from `first_image`.
inline void subsample(Tensor<float> boxes, Tensor<int32_t> matches, Tensor<int32_t> indices,
                      Tensor<int32_t> drawn, Tensor<float> count, int max_positives, float height,
                      float width, float margin, uint64_t seed, Index first_image) {
    enum { kPositive, kNegative, kLeftOut };
    Index images = matches.rows(), per_image = matches.cols(), slots = indices.cols(),
          box_count = boxes.rows();
    Scratch<uint64_t> key_memory(matches.size);
    Scratch<int> int_memory(2 * matches.size);
    Scratch<float> size_memory(2 * images);
    uint64_t* keys = key_memory.get();
    int *order = int_memory.get(), *groups = order + matches.size;
    float* sizes = size_memory.get();
    for_each(matches.size, [=] JD_BODY(Index i) {
        const float* box = boxes + i % box_count * 5;
        float beyond = larger((box[2] - width) / 2 + std::abs(box[0] - width / 2),
                              (box[3] - height) / 2 + std::abs(box[1] - height / 2));
        bool usable = box[2] > 0 && box[3] > 0 && beyond <= margin && matches[i] != kIgnored;
        groups[i] = !usable ? kLeftOut : matches[i] >= 0 ? kPositive : kNegative;
        Index image = i / per_image, place = (first_image + image) << 32 | i % per_image;
        keys[i] = uint64_t(image * 4 + groups[i]) << 32 | random_bits(seed, place) >> 32;
    });
    argsort(keys, order, matches.size);
    row_sums(2 * images, per_image, sizes, [=] JD_BODY(auto lanes, Index row, Index i) {
        return lanes.load(groups + (row / 2 * per_image + i)) == float(row % 2) ? lanes.fill(1)
                                                                                : lanes.fill(0);
    });
    for_each(indices.size, [=] JD_BODY(Index i) {
        Index image = i / slots, slot = i % slots, first = image * per_image;
        Index positives = sizes[2 * image], usable = positives + sizes[2 * image + 1];
        Index taken = smaller<Index>(positives, max_positives);
        Index rank = slot < taken ? slot : slot - taken + positives;
        indices[i] = rank < usable ? order[first + rank] - first : -1;
        drawn[i] = rank < usable ? matches[order[first + rank]] : kIgnored;
    });
    row_sums(1, indices.size, count.data, [=] JD_BODY(auto lanes, Index, Index i) {
        return lanes.load(indices + i) >= 0 ? lanes.fill(1) : lanes.fill(0);
    });
    for_each(1, [=] JD_BODY(Index) { count[0] = larger(count[0], 1.f); });
}

}  // namespace jd
