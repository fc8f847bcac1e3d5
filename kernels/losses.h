// Each loss writes its sum and, in the same pass, that sum's gradient.
// `classes` holds an anchor's class, or -1 for background, or -2 to be ignored.
#pragma once
#include "loops.h"

namespace jd {

// Calls term(i) -> float for each i, and writes the sum.
template <class Term>
void sum_terms(Index count, Tensor<float> loss, Term term) {
    Scratch<float> term_memory(count);
    Scratch<double> total(1);
    float* terms = term_memory.get();
    for_each(count, [=] JD_BODY(Index i) { terms[i] = term(i); });
    fill_zero(total.get(), 1);
    add_total(count, total.get(),
              [=] JD_BODY(auto lanes, Index i) { return lanes.load(terms + i); });
    narrow(total.get(), loss.data, 1);
}

// ln(1 + x) for x in [0, 1], as the series of 2 atanh(x / (2 + x)). Relative error under 1e-7.
template <class V>
JD_INLINE V log_one_plus(V x) {
    V z = x / (2 + x), series = V{} + 1.f / 13;
    for (int n = 11; n > 0; n -= 2) series = series * (z * z) + 1.f / n;
    return 2 * z * series;
}

// Weighted sigmoid cross-entropy, or if `focused` the focal loss with gamma = 2.
// logits: (..., C). classes: (...).
template <class T>
void sigmoid_loss(Tensor<T> logits, Tensor<int32_t> classes, Tensor<float> loss, Tensor<T> gradient,
                  float present_weight, float absent_weight, bool focused) {
    // `gradient` first says what each logit stands for, so that lanes can run across anchors.
    constexpr float kPresent = 1, kLeftOut = -1;
    Index class_count = logits.cols();
    fill_zero(gradient.data, gradient.size);
    for_each(classes.size, [=] JD_BODY(Index anchor) {
        T* roles = gradient + anchor * class_count;
        for (Index c = 0; classes[anchor] != -1 && c < class_count; c++)
            Scalar::store(roles + c, classes[anchor] < -1   ? kLeftOut
                                     : classes[anchor] == c ? kPresent
                                                            : 0);
    });
    Scratch<double> total(1);
    fill_zero(total.get(), 1);
    add_total(logits.size, total.get(), [=] JD_BODY(auto lanes, Index i) {
        auto role = lanes.load(gradient + i), logit = lanes.load(logits + i), one = lanes.fill(1);
        auto weight =
            role == kPresent ? lanes.fill(present_weight) : (role - kLeftOut) * absent_weight;
        auto wrong = role == kPresent ? -logit : logit;  // the logit of the wrong answer
        auto odds = lanes.exp(-magnitude(wrong));
        auto miss = (wrong > 0 ? one : odds) / (1 + odds),
             entropy = relu(wrong) + log_one_plus(odds);
        if (focused) weight *= miss > 1e-8f ? miss * miss : lanes.fill(0);  // no denormals
        auto slope = weight * (focused ? 2 * (1 - miss) * entropy + miss : miss);
        lanes.store(gradient + i, role == kPresent ? -slope : slope);
        return weight * entropy;
    });
    narrow(total.get(), loss.data, 1);
}

// Over the anchors that have a class. predicted and targets: (..., D). classes: (...).
inline void smooth_l1_loss(Tensor<float> predicted, Tensor<float> targets, Tensor<int32_t> classes,
                           Tensor<float> loss, Tensor<float> gradient, float beta) {
    Index width = predicted.cols();
    fill_zero(gradient.data, gradient.size);
    sum_terms(classes.size, loss, [=] JD_BODY(Index anchor) -> float {
        float sum = 0;
        for (Index i = anchor * width; classes[anchor] >= 0 && i < (anchor + 1) * width; i++) {
            float error = predicted[i] - targets[i], size = std::abs(error);
            sum += size < beta ? error * error / (2 * beta) : size - beta / 2;
            gradient[i] = clamped(error / beta, -1.f, 1.f);
        }
        return sum;
    });
}

// Softmax cross-entropy with label smoothing. logits: (N, S, C). labels: (N, S).
// Label `first` is that of logit 0, and rows with a lower one are ignored.
inline void cross_entropy(Tensor<float> logits, Tensor<int32_t> labels, Tensor<float> loss,
                          Tensor<float> gradient, float smoothing, int first) {
    Index class_count = logits.cols();
    fill_zero(gradient.data, gradient.size);
    sum_terms(labels.size, loss, [=] JD_BODY(Index n) -> float {
        int label = labels[n] - first;
        if (label < 0) return 0;
        const float* row = logits + n * class_count;
        float top = row[0], total = 0, sum = 0;
        for (Index c = 0; c < class_count; c++) top = larger(top, row[c]);
        for (Index c = 0; c < class_count; c++) total += std::exp(row[c] - top);
        float log_total = std::log(total);
        for (Index c = 0; c < class_count; c++) {
            float target = smoothing / class_count + (c == label ? 1 - smoothing : 0);
            float log_probability = row[c] - top - log_total;
            sum -= target * log_probability;
            gradient[n * class_count + c] = std::exp(log_probability) - target;
        }
        return label < class_count ? sum : NAN;
    });
}

// The sum over images of max(positives, 1). classes: (N, A).
inline void count_positives(Tensor<int32_t> classes, Tensor<float> count) {
    Index images = classes.rows(), anchors = classes.cols();
    Scratch<float> memory(images);
    float* per_image = memory.get();
    row_sums(images, anchors, per_image, [=] JD_BODY(auto lanes, Index image, Index anchor) {
        return lanes.load(classes + (image * anchors + anchor)) >= 0 ? lanes.fill(1)
                                                                     : lanes.fill(0);
    });
    sum_terms(images, count,
              [=] JD_BODY(Index image) -> float { return larger(per_image[image], 1.f); });
}

}  // namespace jd
