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

// Sigmoid focal loss with gamma = 2. logits: (..., C). classes: (...).
inline void focal_loss(Tensor<float> logits, Tensor<int32_t> classes, Tensor<float> loss,
                       Tensor<float> gradient, float alpha) {
    Index class_count = logits.cols();
    sum_terms(classes.size, loss, [=] JD_BODY(Index anchor) -> float {
        float sum = 0;
        for (Index c = 0, i = anchor * class_count; c < class_count; c++, i++) {
            bool present = classes[anchor] == c;
            float weight = classes[anchor] < -1 ? 0 : present ? alpha : 1 - alpha;
            float wrong = present ? -logits[i] : logits[i];  // the logit of the wrong answer
            float odds = std::exp(-std::abs(wrong));
            float miss = (wrong > 0 ? 1 : odds) / (1 + odds),
                  entropy = relu(wrong) + std::log1p(odds);
            float slope = weight * miss * miss * (2 * (1 - miss) * entropy + miss);
            sum += weight * miss * miss * entropy;
            gradient[i] = present ? -slope : slope;
        }
        return sum;
    });
}

// Over the anchors that have a class. predicted and targets: (..., D). classes: (...).
inline void smooth_l1_loss(Tensor<float> predicted, Tensor<float> targets, Tensor<int32_t> classes,
                           Tensor<float> loss, Tensor<float> gradient, float beta) {
    Index width = predicted.cols();
    sum_terms(classes.size, loss, [=] JD_BODY(Index anchor) -> float {
        float sum = 0;
        for (Index i = anchor * width; i < (anchor + 1) * width; i++) {
            float error = classes[anchor] < 0 ? 0 : predicted[i] - targets[i],
                  size = std::abs(error);
            sum += size < beta ? error * error / (2 * beta) : size - beta / 2;
            gradient[i] = clamped(error / beta, -1.f, 1.f);
        }
        return sum;
    });
}

// Softmax cross-entropy with label smoothing. logits: (N, C). labels: (N,).
inline void cross_entropy(Tensor<float> logits, Tensor<int32_t> labels, Tensor<float> loss,
                          Tensor<float> gradient, float smoothing) {
    Index class_count = logits.cols();
    sum_terms(labels.size, loss, [=] JD_BODY(Index n) -> float {
        const float* row = logits + n * class_count;
        float top = row[0], total = 0, sum = 0;
        for (Index c = 0; c < class_count; c++) top = larger(top, row[c]);
        for (Index c = 0; c < class_count; c++) total += std::exp(row[c] - top);
        float log_total = std::log(total);
        for (Index c = 0; c < class_count; c++) {
            float target = smoothing / class_count + (c == labels[n] ? 1 - smoothing : 0);
            float log_probability = row[c] - top - log_total;
            sum -= target * log_probability;
            gradient[n * class_count + c] = std::exp(log_probability) - target;
        }
        return labels[n] >= 0 && labels[n] < class_count ? sum : NAN;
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
