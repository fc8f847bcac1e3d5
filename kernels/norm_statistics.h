// A batch norm's choice between the batch's statistics and the stored ones, and their update.
#pragma once
#include "batch_sums.h"

namespace jd {

struct Statistics {
    Tensor<float> stored_mean, stored_variance, next_mean, next_variance;
    double count;  // of the batch's values in each channel, over all ranks
    bool use_batch;
    float epsilon, momentum;

    // Takes a channel's batch mean and variance, which mean nothing without `use_batch`.
    // Writes the mean and the reciprocal deviation to use into the (2, C) `moments`.
    JD_INLINE void settle(Index c, float mean, float variance, float* moments) const {
        if (!use_batch) mean = stored_mean[c], variance = stored_variance[c];
        float unbiased = use_batch && count > 1 ? count / (count - 1) : 1;
        moments[c] = mean;
        moments[stored_mean.size + c] = 1 / std::sqrt(variance + epsilon);
        next_mean[c] = stored_mean[c] + momentum * (mean - stored_mean[c]);
        next_variance[c] =
            stored_variance[c] + momentum * (variance * unbiased - stored_variance[c]);
    }

    // The same, from the (2, C) means of the values and of their squares.
    JD_INLINE void settle(Index c, const double* means, float* moments) const {
        double mean = use_batch ? means[c] : 0,
               square = use_batch ? means[stored_mean.size + c] : 0;
        settle(c, mean, relu(square - mean * mean), moments);
    }
};

// Turns the (2, C) sums of `count` offsets from `rough`, and of their squares, into a rank's part
// of the means that `settle` takes.
JD_INLINE void uncentre(double* sums, Index channels, Index c, Index count, double rough,
                        double share) {
    double offset = sums[c] / count;
    sums[c] = share * (rough + offset);
    sums[channels + c] = share * (sums[channels + c] / count + rough * (rough + 2 * offset));
}

}  // namespace jd
