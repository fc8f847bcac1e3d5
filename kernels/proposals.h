// From a region proposal network's decoded boxes to a fixed number of proposals.
#pragma once
#include "nms.h"

namespace jd {

// Clips upright boxes (N, K, 5) to the image, suppresses within each of their levels (K,), and
// keeps the best by scores (N, K, 1). proposals: (N, P, 5), padded with empty boxes.
inline void best_proposals(Tensor<float> boxes, Tensor<float> scores, Tensor<int32_t> levels,
                           Tensor<float> proposals, float height, float width, double threshold) {
    Index count = boxes.dim(1), wanted = proposals.dim(1);
    Scratch<float> clipped_memory(count * 5);
    Scratch<double> ranking_memory(count), shape_memory(count * Rotated::kFields);
    Scratch<int> kept_memory(count + 1);
    float* clipped = clipped_memory.get();
    double* ranking = ranking_memory.get();
    int *kept = kept_memory.get(), *survivors = kept + count;
    for (Index image = 0; image < boxes.dim(0); image++) {
        for_each(count, [=] JD_BODY(Index i) {
            const float* box = boxes + (image * count + i) * 5;
            for (int axis = 0; axis < 2; axis++) {
                float side = axis ? height : width, half = box[2 + axis] / 2;
                float low = clamped(box[axis] - half, 0.f, side),
                      high = clamped(box[axis] + half, 0.f, side);
                clipped[i * 5 + axis] = (low + high) / 2;
                clipped[i * 5 + 2 + axis] = high - low;
            }
            clipped[i * 5 + 4] = 0;
            ranking[i] = scores[image * count + i];
        });
        suppress(prepare_shapes<Rotated>(clipped, count, shape_memory.get()), ranking, levels.data,
                 threshold, kept, survivors);
        for_each(wanted * 5, [=] JD_BODY(Index i) {
            proposals[image * wanted * 5 + i] =
                i / 5 < *survivors ? clipped[kept[i / 5] * 5 + i % 5] : 0;
        });
    }
}

}  // namespace jd
