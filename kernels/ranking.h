// The anchors that score highest.
#pragma once
#include "sort.h"

namespace jd {

// By each anchor's best class, ties in order. logits: (N, A, C). indices: (N, K), with K <= A.
template <class T>
void best_anchors(Tensor<T> logits, Tensor<int32_t> indices) {
    constexpr int kKeyBits = 35;  // of a double, those that a float can set
    Index count = logits.rows(), per_image = logits.dim(1), classes = logits.cols(),
          wanted = indices.cols();
    Scratch<uint64_t> key_memory(count);
    Scratch<int> order_memory(count);
    uint64_t* keys = key_memory.get();
    int* order = order_memory.get();
    for_each(count, [=] JD_BODY(Index i) {
        float best = Scalar::load(logits + i * classes);
        for (Index c = 1; c < classes; c++)
            best = larger(best, Scalar::load(logits + (i * classes + c)));
        keys[i] = uint64_t(i / per_image) << kKeyBits | ~ordered_bits(best) >> (64 - kKeyBits);
    });
    argsort(keys, order, count);
    for_each(indices.size, [=] JD_BODY(Index i) {
        indices[i] = order[i / wanted * per_image + i % wanted] % per_image;
    });
}

}  // namespace jd
