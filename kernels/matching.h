// What every assignment rule starts from: each anchor's best object by rotated IoU, and each
// object's best IoU. No anchors x objects matrix is built, and distant pairs are never tried.
#pragma once
#include "overlap.h"

namespace jd {

constexpr int kBackground = -1, kIgnored = -2;

// Anchors that hold a small object whole tie for it, but their IoUs differ by rounding.
constexpr double kTie = 1 - 1e-6;

// One image's state.
struct Matching {
    enum { kRun = 64, kWord = 32 };  // a run is a multiple of any number of lanes

    ShapeTable<Rotated> anchors, objects;
    Index words;
    unsigned* near;    // for each run of anchors, a bit for each object that its bounds meet
    int32_t* owners;   // each anchor's best object, or kBackground if it overlaps none
    double* ious;      // its IoU with that object
    int* object_best;  // the bits of a float, which order as non-negative floats do

    // Calls visit(object, iou), in order, for the objects that these anchors may overlap.
    template <class L, class Visit>
    JD_DEVICE void each_overlap(L lanes, Index anchor, Visit visit) const {
        for (Index word = 0; word < words; word++)
            for (unsigned set = near[anchor / kRun * words + word]; set; set &= set - 1) {
                Index object = word * kWord + lowest_bit(set);
                visit(object, overlaps(lanes, objects, object, anchors, anchor));
            }
    }

    // Keeps an object out of `rescue`.
    JD_DEVICE void exempt(Index object) const {
        shared_store(object_best + object, bit_cast<int>(2.f));
    }
};

inline void find_near_objects(Matching m) {
    for_each(divide_up(m.anchors.count, Matching::kRun), [=] JD_BODY(Index run) {
        double bounds[kCommonFields], object[kCommonFields];
        make_empty<kCommonFields>(bounds);
        Index first = run * Matching::kRun, end = smaller(first + Matching::kRun, m.anchors.count);
        for (int f = kLeft; f <= kBottom; f++)
            for (Index i = first; i < end; i++)
                bounds[f] = f < kRight ? smaller(bounds[f], m.anchors.at(i, f))
                                       : larger(bounds[f], m.anchors.at(i, f));
        unsigned* set = m.near + run * m.words;
        for (Index word = 0; word < m.words; word++) set[word] = 0;
        for (Index i = 0; i < m.objects.count; i++) {
            for (int f = kLeft; f <= kBottom; f++) object[f] = m.objects.at(i, f);
            if (bounds_meet(bounds, object)) set[i / Matching::kWord] |= 1u << i % Matching::kWord;
        }
    });
}

inline void find_owners(Matching m) {
    fill_zero(m.object_best, m.objects.count);
    for_each_element<double>(m.anchors.count, [=] JD_BODY(auto lanes, Index anchor) {
        auto best = lanes.fill(0), owner = lanes.fill(kBackground);
        m.each_overlap(lanes, anchor, [&](Index object, decltype(best) iou) {
            double top = bit_cast<float>(shared_load(m.object_best + object));
            owner = iou * kTie > best ? lanes.fill(object) : owner;  // the first of a tie
            best = larger(iou, best);
            if (!lanes.bits(iou > top)) return;
            for (int i = 0; i < lanes.width; i++) top = larger(top, lanes.lane(iou, i));
            shared_max(m.object_best + object, bit_cast<int>(float(top)));
        });
        lanes.store(m.owners + anchor, owner);
        lanes.store(m.ious + anchor, best);
    });
}

// Each object that is not exempt, in order, takes every anchor that ties for its own best IoU.
inline void rescue(Matching m) {
    for_each_element<double>(m.anchors.count, [=] JD_BODY(auto lanes, Index anchor) {
        auto owner = lanes.load(m.owners + anchor);
        m.each_overlap(lanes, anchor, [&](Index object, decltype(owner) iou) {
            double bar = bit_cast<float>(m.object_best[object]) * kTie;
            owner = iou > bar ? lanes.fill(object) : owner;
        });
        lanes.store(m.owners + anchor, owner);
    });
}

// Matches the images of a batch in order, in one set of buffers.
// anchors: (1 or N, A, 5). boxes: (N, M, 5), padded with empty boxes. matches: (N, A).
class Matcher {
    Tensor<float> anchors_, boxes_;
    Tensor<int32_t> matches_;
    Index anchor_count_ = anchors_.dim(1), object_count_ = boxes_.dim(1),
          words_ = divide_up(object_count_, Matching::kWord);
    Scratch<double> anchor_fields_{anchor_count_ * Rotated::kFields},
        object_fields_{object_count_ * Rotated::kFields}, ious_{anchor_count_};
    Scratch<unsigned> near_{divide_up(anchor_count_, Matching::kRun) * words_};
    Scratch<int> object_best_{object_count_};

public:
    Matcher(Tensor<float> anchors, Tensor<float> boxes, Tensor<int32_t> matches)
        : anchors_(anchors), boxes_(boxes), matches_(matches) {}

    Matching match(Index image) const {
        if (image < anchors_.dim(0))
            prepare_shapes<Rotated>(anchors_ + image * anchor_count_ * 5, anchor_count_,
                                    anchor_fields_.get());
        Matching m{{anchor_fields_.get(), anchor_count_},
                   prepare_shapes<Rotated>(boxes_ + image * object_count_ * 5, object_count_,
                                           object_fields_.get()),
                   words_,
                   near_.get(),
                   matches_ + image * anchor_count_,
                   ious_.get(),
                   object_best_.get()};
        find_near_objects(m);
        find_owners(m);
        return m;
    }
};

}  // namespace jd
