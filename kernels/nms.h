// Greedy non-maximum suppression within each label, in linear memory.
//
// A shape is suppressed if a kept shape of better rank overlaps it, and kept once every such shape
// is known to be suppressed. That rule has one outcome in whatever order it is applied, so all
// shapes can try it at once.
#pragma once
#include "box_tree.h"
#include "sort.h"

namespace jd {

JD_INLINE uint64_t spread_bits(uint64_t value) {  // of 16 bits, to every second place
    value = (value | value << 8) & 0x00ff00ff;
    value = (value | value << 4) & 0x0f0f0f0f;
    value = (value | value << 2) & 0x33333333;
    return (value | value << 1) & 0x55555555;
}

// Orders shapes by label, then along a Z curve over their x and y ranks, which needs no scale.
template <class Shape>
void order_by_place(ShapeTable<Shape> shapes, const int32_t* labels, int* order) {
    Index count = shapes.count;
    Scratch<uint64_t> memory(2 * count);
    uint64_t *keys = memory.get(), *curve = keys + count;
    for_each(count, [=] JD_BODY(Index i) { curve[i] = uint64_t(uint32_t(labels[i])) << 32; });
    for (int axis = 0; axis < 2; axis++) {
        for_each(count, [=] JD_BODY(Index i) {
            const double* field = shapes.fields + i;
            keys[i] =
                ordered_bits(field[(kLeft + axis) * count] + field[(kRight + axis) * count]) >> 24;
        });
        argsort(keys, order, count);
        for_each(count, [=] JD_BODY(Index i) {
            curve[order[i]] |= spread_bits((i << 16) / count) << axis;
        });
    }
    argsort(curve, order, count);
}

// Writes the kept indices, best first, and returns their number.
template <class Shape, class T>
Index suppress(const T* inputs, const double* scores, const int32_t* labels, Index count,
               double threshold, int32_t* kept) {
    enum { kUndecided, kKept, kSuppressed };
    Scratch<int> int_memory(4 * count);
    int *by_rank = int_memory.get(), *by_place = by_rank + count, *place_of = by_place + count;
    int* states = place_of + count;  // in place order

    Scratch<uint64_t> key_memory(count);
    uint64_t* keys = key_memory.get();
    for_each(count, [=] JD_BODY(Index i) { keys[i] = ~ordered_bits(scores[i]); });
    argsort(keys, by_rank, count);

    BoxTree tree(count);
    Index padded = tree.entry_count(0);
    Scratch<double> shape_memory((count + padded) * Shape::kFields);
    ShapeTable<Shape> given = prepare_shapes<Shape>(inputs, count, shape_memory.get());
    ShapeTable<Shape> shapes{given.fields + count * Shape::kFields, padded};
    order_by_place(given, labels, by_place);

    Scratch<BoxTree::Node> nodes(tree.node_count());
    tree.nodes = nodes.get();
    for_each(padded, [=] JD_BODY(Index place) {
        Index i = by_place[smaller(place, count - 1)];
        for (int f = 0; f < Shape::kFields; f++)
            shapes.fields[f * padded + place] = given.fields[f * count + i];
        if (place >= count) return;
        for (int f = kLeft; f <= kBottom; f++) tree.at(0, place, f) = given.fields[f * count + i];
        tree.at(0, place, BoxTree::kFirstLabel) = tree.at(0, place, BoxTree::kLastLabel) =
            labels[i];
        place_of[i] = place;
        states[place] = kUndecided;
    });
    for_each(count, [=] JD_BODY(Index rank) {
        tree.at(0, place_of[by_rank[rank]], BoxTree::kBestRank) = rank;
    });
    complete_tree(tree, count);

    Scratch<bool> flag_memory(count);
    bool* flags = flag_memory.get();
    settle(count, [=] JD_BODY(Index rank) {
        WideLanes<double> lanes;
        int own = place_of[by_rank[rank]], verdict = kKept;
        auto judge = [&](Index first, unsigned members) {
            unsigned alive = 0, certain = 0, hits = 0;
            for (; members; members &= members - 1) {
                int i = lowest_bit(members), state = shared_load(states + first + i);
                alive |= unsigned(state != kSuppressed) << i;
                certain |= unsigned(state == kKept) << i;
            }
            for (int i = 0; i < BoxTree::kFanOut; i += lanes.width)
                if (alive >> i & ((1u << lanes.width) - 1))
                    hits |= lanes.bits(overlaps(lanes, shapes, own, shapes, first + i) > threshold)
                            << i;
            if (hits & alive) verdict = hits & certain ? kSuppressed : kUndecided;
            return verdict == kSuppressed;
        };
        // Kept shapes are marked. Trying them first spares a crowded shape from meeting the crowd.
        for (int pass = 0; pass < 2 && verdict != kSuppressed; pass++) {
            verdict = kKept;
            tree.search(own, pass == 0, judge);
        }
        shared_store(states + own, verdict);
        if (verdict == kKept) tree.mark(own);
        flags[rank] = verdict == kKept;
        return verdict != kUndecided;
    });
    return select_flagged(by_rank, flags, kept, count);
}

template <class Shape, class T>
void nms(Tensor<T> inputs, Tensor<double> scores, Tensor<int32_t> labels, Tensor<int32_t> kept,
         double threshold) {
    kept.set_length(
        suppress<Shape>(inputs.data, scores.data, labels.data, scores.size, threshold, kept.data));
}

}  // namespace jd
