// A packed tree over upright bounds, for finding the better-ranked shapes of a class near a shape.
#pragma once
#include "overlap.h"

namespace jd {

struct BoxTree {
    enum { kFanOut = 8, kMaxLevels = 11 };  // 8^11 exceeds any int32 count
    // An entry is a shape or a whole subtree. It starts with bounds, as shapes do.
    enum { kFirstLabel = kBottom + 1, kLastLabel, kBestRank, kFields };

    struct Node {
        double entries[kFields][kFanOut];
        int marked;  // a bit for each entry that is, or holds, a marked shape
    };

    Node* nodes;
    int levels = 0;
    Index starts[kMaxLevels + 1] = {};  // each level's first node; level 0 holds the shapes

    explicit BoxTree(Index count) {
        do {
            count = divide_up(count, kFanOut);
            starts[levels + 1] = starts[levels] + count;
            levels++;
        } while (count > 1);
    }

    Index node_count() const { return starts[levels]; }
    Index entry_count(int level) const { return (starts[level + 1] - starts[level]) * kFanOut; }

    JD_INLINE double& at(int level, Index entry, int field) const {
        return nodes[starts[level] + entry / kFanOut].entries[field][entry % kFanOut];
    }

    static JD_INLINE bool takes_largest(int field) {
        return field == kRight || field == kBottom || field == kLastLabel;
    }

    JD_DEVICE void mark(Index shape) const {
        for (int level = 0; level < levels; level++, shape /= kFanOut) {
            int *marked = &nodes[starts[level] + shape / kFanOut].marked,
                bit = 1 << shape % kFanOut;
            if (shared_load(marked) & bit) return;
            shared_or(marked, bit);
        }
    }

    // Calls visit(first, members) for each leaf, with a bit set for each of its shapes that may
    // overlap shape `own`, shares its label and outranks it. Stops once that returns true.
    template <class Visit>
    JD_DEVICE void search(Index own, bool marked_only, Visit visit) const {
        WideLanes<double> lanes;
        using V = Value<decltype(lanes)>;
        V query[kFields];
        for (int field = 0; field < kFields; field++) query[field] = lanes.fill(at(0, own, field));
        auto matches = [&](int level, Index node) {
            unsigned wanted = marked_only ? shared_load(&nodes[starts[level] + node].marked) : ~0u,
                     set = 0;
            if (!wanted) return set;
            for (int i = 0; i < kFanOut; i += lanes.width) {
                V entry[kFields];
                for (int f = 0; f < kFields; f++)
                    entry[f] = lanes.load(nodes[starts[level] + node].entries[f] + i);
                V label = query[kFirstLabel];
                set |=
                    lanes.bits(bounds_meet(query, entry) & (entry[kBestRank] < query[kBestRank]) &
                               (entry[kFirstLabel] <= label) & (entry[kLastLabel] >= label))
                    << i;
            }
            return set & wanted;
        };
        // Outwards from the shape's own leaf, since the nearest shapes are likeliest to end the
        // search.
        unsigned waiting[kMaxLevels];
        for (int top = 0; top < levels; top++) {
            Index node = own >> 3 * (top + 1);
            waiting[top] = matches(top, node) & ~(1u << (own >> 3 * top & 7));
            for (int level = top; level <= top;) {
                if (level == 0 && waiting[0] && visit(node * kFanOut, waiting[0])) return;
                if (level == 0 || !waiting[level]) {
                    level++, node /= kFanOut;
                    continue;
                }
                node = node * kFanOut + lowest_bit(waiting[level]);
                waiting[level] &= waiting[level] - 1;
                level--;
                waiting[level] = matches(level, node);
            }
        }
    }
};

// Fills the padding of level 0, whose first `count` entries are set, and every level above.
inline void complete_tree(BoxTree tree, Index count) {
    for_each(tree.node_count(), [=] JD_BODY(Index node) { tree.nodes[node].marked = 0; });
    for (int level = 0; level < tree.levels; level++) {
        Index real = level ? tree.entry_count(level - 1) / BoxTree::kFanOut : count;
        Index first = level ? 0 : count;
        for_each(tree.entry_count(level) - first, [=] JD_BODY(Index i) {
            Index entry = first + i;
            for (int field = 0; field < BoxTree::kFields; field++) {
                double sign = BoxTree::takes_largest(field) ? -1 : 1, least = kHuge;
                for (int child = 0; entry < real && child < BoxTree::kFanOut; child++)
                    least = smaller(
                        least, sign * tree.at(level - 1, entry * BoxTree::kFanOut + child, field));
                tree.at(level, entry, field) = sign * least;
            }
        });
    }
}

}  // namespace jd
