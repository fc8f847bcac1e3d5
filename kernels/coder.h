// Boxes as five deltas from an anchor: the offset along the anchor's own axes, log sizes and a
// turn.
#pragma once
#include "loops.h"

namespace jd {

constexpr float kPi = 3.14159265358979f;

// Into [-pi/4, 3pi/4).
JD_INLINE float wrap_angle(float angle) { return angle - kPi * std::floor(angle / kPi + 0.25f); }

// anchors: (1 or N, A, 5). deltas and boxes: (N, A, 5).
inline void decode_boxes(Tensor<float> anchors, Tensor<float> deltas, Tensor<float> boxes,
                         float max_log_ratio) {
    Index anchor_count = anchors.rows();
    for_each(deltas.rows(), [=] JD_BODY(Index i) {
        const float *anchor = anchors + i % anchor_count * 5, *delta = deltas + i * 5;
        float* box = boxes + i * 5;
        float cos = std::cos(anchor[4]), sin = std::sin(anchor[4]);
        float u = delta[0] * anchor[2], v = delta[1] * anchor[3];
        box[0] = anchor[0] + u * cos - v * sin;
        box[1] = anchor[1] + u * sin + v * cos;
        for (int side = 2; side < 4; side++)
            box[side] =
                anchor[side] * std::exp(clamped(delta[side], -max_log_ratio, max_log_ratio));
        box[4] = wrap_angle(anchor[4] + delta[4] * kPi);
    });
}

// What each anchor should predict. matches: (N, A) indices into boxes (N, M, 5) and labels (N, M).
// A negative match is copied to `classes`, with zero deltas.
inline void encode_targets(Tensor<float> anchors, Tensor<int32_t> matches, Tensor<float> boxes,
                           Tensor<int32_t> labels, Tensor<int32_t> classes, Tensor<float> deltas) {
    Index anchor_count = anchors.rows(), per_image = matches.cols(), object_count = labels.cols();
    for_each(matches.size, [=] JD_BODY(Index i) {
        float* delta = deltas + i * 5;
        if (matches[i] < 0) {
            classes[i] = matches[i];
            for (int k = 0; k < 5; k++) delta[k] = 0;
            return;
        }
        Index object = i / per_image * object_count + matches[i];
        const float *anchor = anchors + i % anchor_count * 5, *box = boxes + object * 5;
        float cos = std::cos(anchor[4]), sin = std::sin(anchor[4]);
        float dx = box[0] - anchor[0], dy = box[1] - anchor[1];
        classes[i] = labels[object];
        delta[0] = (dx * cos + dy * sin) / anchor[2];
        delta[1] = (dy * cos - dx * sin) / anchor[3];
        for (int side = 2; side < 4; side++) delta[side] = std::log(box[side] / anchor[side]);
        delta[4] = wrap_angle(box[4] - anchor[4]) / kPi;
    });
}

}  // namespace jd
