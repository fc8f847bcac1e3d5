// A batch norm's choice between the batch's statistics and the stored ones, and their update.
#pragma once
#include "loops.h"

namespace jd {

struct Statistics {
    Tensor<float> stored_mean, stored_variance, next_mean, next_variance;
    Index count;  // of the batch's values in each channel
    bool use_batch;
    float epsilon, momentum;

    // Takes a channel's batch mean and variance, which mean nothing without `use_batch`.
    // Writes the mean and the reciprocal deviation to use into the (2, C) `moments`.
    JD_INLINE void settle(Index c, float mean, float variance, float* moments) const {
        if (!use_batch) mean = stored_mean[c], variance = stored_variance[c];
        float unbiased = use_batch && count > 1 ? float(count) / (count - 1) : 1;
        moments[c] = mean;
        moments[stored_mean.size + c] = 1 / std::sqrt(variance + epsilon);
        next_mean[c] = stored_mean[c] + momentum * (mean - stored_mean[c]);
        next_variance[c] =
            stored_variance[c] + momentum * (variance * unbiased - stored_variance[c]);
    }
};

}  // namespace jd
