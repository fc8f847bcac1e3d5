// A2S-Det's self-adaptive anchor selection (its algorithm 1).
//
// An object's candidates are the anchors that it owns and whose upright bounds fit its own. Their
// rotated IoUs go into a histogram with a bin for each threshold 0, 0.01, ..., 1, from which the
// object's threshold follows. The sums are integers, so their order does not matter.
#pragma once
#include "matching.h"

namespace jd {

constexpr int kBins = 101;
constexpr double kIouUnit = 0x1p-22;  // squares of 2^20 candidates fit in 64 bits
constexpr double kSlack = 1e-6;       // closer than this, two IoUs or deviations count as equal

struct Moments {
    uint64_t count, sum, squares;

    JD_INLINE void add(const Moments& other, int sign = 1) {
        count += sign * other.count, sum += sign * other.sum, squares += sign * other.squares;
    }
    JD_INLINE double mean() const { return kIouUnit * sum / count; }
    JD_INLINE double deviation() const {
        return std::sqrt(larger(kIouUnit * kIouUnit * squares / count - mean() * mean(), 0.));
    }
};

// The lowest k with iou <= k / 100.
JD_INLINE int bin_of(double iou) { return larger(int(std::ceil((iou - kSlack) * 100)), 0); }

// The IoU that a positive must exceed. AT: the lowest split whose two sides spread most alike.
JD_INLINE double adaptive_bar(const Moments* bins, bool balanced) {
    Moments below{}, above{};
    for (int k = 0; k < kBins; k++) above.add(bins[k]);
    if (!balanced) return above.count ? above.mean() + above.deviation() - kSlack : 0;
    double bar = 0, least = kHuge;
    for (int k = 0; k < kBins; k++) {
        below.add(bins[k]), above.add(bins[k], -1);
        if (!bins[k].count || !above.count) continue;
        double gap = std::abs(below.deviation() - above.deviation());
        if (gap < least - kSlack) least = gap, bar = k / 100. + kSlack;
    }
    return bar;
}

JD_INLINE double upright_iou(const Matching& m, Index anchor, Index object) {
    double shared = 1, anchor_area = 1, object_area = 1;
    for (int low = kLeft, high = kRight; low <= kTop; low++, high++) {
        double a0 = m.anchors.at(anchor, low), a1 = m.anchors.at(anchor, high);
        double b0 = m.objects.at(object, low), b1 = m.objects.at(object, high);
        shared *= relu(smaller(a1, b1) - larger(a0, b0));
        anchor_area *= a1 - a0, object_area *= b1 - b0;
    }
    return overlap_ratio(shared, anchor_area, object_area);
}

// With `rescues`, an object that is left without a positive takes its best anchors.
inline void assign_adaptive(Tensor<float> anchors, Tensor<float> boxes, Tensor<int32_t> matches,
                            double min_upright_iou, bool balanced, bool rescues) {
    Index object_count = boxes.dim(1);
    Matcher matcher(anchors, boxes, matches);
    Scratch<Moments> histogram_memory(object_count * kBins);
    Scratch<double> bar_memory(object_count);
    Moments* histograms = histogram_memory.get();
    double* bars = bar_memory.get();
    for (Index image = 0; image < boxes.dim(0); image++) {
        Matching m = matcher.match(image);
        fill_zero(histograms, object_count * kBins);
        for_each(m.anchors.count, [=] JD_BODY(Index i) {
            int owner = m.owners[i];
            if (owner < 0) return;
            if (upright_iou(m, i, owner) < min_upright_iou) {
                m.owners[i] = kBackground;
                return;
            }
            Moments& bin = histograms[owner * kBins + bin_of(m.ious[i])];
            uint64_t units = m.ious[i] / kIouUnit + 0.5;
            shared_add(&bin.count, 1);
            shared_add(&bin.sum, units);
            shared_add(&bin.squares, units * units);
        });
        for_each(object_count, [=] JD_BODY(Index i) {
            bars[i] = adaptive_bar(histograms + i * kBins, balanced);
        });
        for_each(m.anchors.count, [=] JD_BODY(Index i) {
            if (m.owners[i] < 0) return;
            if (m.ious[i] > bars[m.owners[i]])
                m.exempt(m.owners[i]);
            else
                m.owners[i] = kBackground;
        });
        if (rescues) rescue(m);
    }
}

}  // namespace jd
