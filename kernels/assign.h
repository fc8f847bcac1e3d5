// Assigns anchors to objects by fixed IoU thresholds, and counts the objects that get none.
#pragma once
#include "matching.h"

namespace jd {

inline void assign_max_iou(Tensor<float> anchors, Tensor<float> boxes, Tensor<int32_t> matches,
                           double positive, double negative, bool rescues) {
    Matcher matcher(anchors, boxes, matches);
    for (Index image = 0; image < boxes.dim(0); image++) {
        Matching m = matcher.match(image);
        for_each(m.anchors.count, [=] JD_BODY(Index i) {
            if (m.ious[i] < positive) m.owners[i] = m.ious[i] < negative ? kBackground : kIgnored;
        });
        if (rescues) rescue(m);
    }
}

// labels: (N, M), padded with -1. A batch without objects has a share of 0.
inline void unmatched_share(Tensor<int32_t> matches, Tensor<int32_t> labels, Tensor<float> share) {
    Index anchor_count = matches.cols(), object_count = labels.cols();
    Scratch<int> memory(labels.size);
    int* matched = memory.get();
    fill_zero(matched, labels.size);
    for_each(matches.size, [=] JD_BODY(Index i) {
        if (matches[i] >= 0)
            shared_store(matched + i / anchor_count * object_count + matches[i], 1);
    });
    for_each(1, [=] JD_BODY(Index) {
        int objects = 0, found = 0;
        for (Index i = 0; i < labels.size; i++) objects += labels[i] >= 0, found += matched[i];
        share[0] = float(objects - found) / larger(objects, 1);
    });
}

}  // namespace jd
