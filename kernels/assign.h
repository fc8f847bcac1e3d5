// Matches anchors to objects by rotated IoU, keeping one number for each anchor and each object.
#pragma once
#include "overlap.h"

namespace jd {

constexpr int kBackground = -1, kIgnored = -2;

// Anchors that hold a small object whole tie for it, but their IoUs differ by rounding.
constexpr double kTie = 1 - 1e-6;

// anchors: (1 or N, A, 5). boxes: (N, M, 5), padded with empty boxes. matches: (N, A).
inline void assign_max_iou(Tensor<float> anchors, Tensor<float> boxes, Tensor<int32_t> matches,
                           double positive, double negative) {
    Index images = boxes.dim(0), object_count = boxes.dim(1), anchor_count = anchors.dim(1);
    Scratch<double> anchor_memory(anchor_count * Rotated::kFields),
        object_memory(object_count * Rotated::kFields);
    Scratch<int> best_memory(object_count);
    int* object_best =
        best_memory.get();  // the bits of a float, which order as non-negative floats do
    ShapeTable<Rotated> grid;
    for (Index image = 0; image < images; image++) {
        if (image < anchors.dim(0))
            grid = prepare_shapes<Rotated>(anchors + image * anchor_count * 5, anchor_count,
                                           anchor_memory.get());
        ShapeTable<Rotated> objects = prepare_shapes<Rotated>(boxes + image * object_count * 5,
                                                              object_count, object_memory.get());
        int32_t* match = matches + image * anchor_count;
        fill_zero(object_best, object_count);

        for_each_element<double>(anchor_count, [=] JD_BODY(auto lanes, Index anchor) {
            auto best = lanes.fill(0), owner = lanes.fill(kBackground);
            for (Index object = 0; object < object_count; object++) {
                auto iou = overlaps(lanes, objects, object, grid, anchor);
                if (!lanes.bits(iou > 0)) continue;
                owner = iou > best ? lanes.fill(object) : owner;
                best = larger(iou, best);
                double top = 0;
                for (int i = 0; i < lanes.width; i++) top = larger(top, lanes.lane(iou, i));
                shared_max(object_best + object, bit_cast<int>(float(top)));
            }
            auto rest = best < negative ? lanes.fill(kBackground) : lanes.fill(kIgnored);
            lanes.store(match + anchor, best >= positive ? owner : rest);
        });

        // Each object, in order, then takes every anchor that ties for its own best IoU.
        for_each_element<double>(anchor_count, [=] JD_BODY(auto lanes, Index anchor) {
            auto owner = lanes.load(match + anchor);
            for (Index object = 0; object < object_count; object++) {
                double bar = bit_cast<float>(object_best[object]) * kTie;
                owner = overlaps(lanes, objects, object, grid, anchor) > bar ? lanes.fill(object)
                                                                             : owner;
            }
            lanes.store(match + anchor, owner);
        });
    }
}

}  // namespace jd
