// Sums over a batch that may be spread over several ranks. See `launch_over_ranks`.
//
// Such a kernel's last input is `pooled`, its last output `own`, and its last number this rank's
// share of the batch. On one rank both are absent. On several it runs twice: first to fill `own`
// and nothing else, and then with the total over all ranks as `pooled`.
#pragma once
#include "loops.h"

namespace jd {

class BatchSums {
    Scratch<double> memory_;

public:
    double* const values;
    const bool known;    // whether `values` is already filled
    const bool partial;  // whether the kernel must return once it has filled them

    BatchSums(Tensor<double> pooled, Tensor<double> own, Index count)
        : memory_(count),
          values(pooled.size ? pooled.data
                 : own.size  ? own.data
                             : memory_.get()),
          known(pooled.size),
          partial(own.size) {}
};

// Gives a rank its share of a norm's two gradients, so that the ranks' shares add up to the whole.
inline void share_out(const double* sums, double share, Tensor<float> dbias,
                      Tensor<float> dweight) {
    for_each(dbias.size, [=] JD_BODY(Index c) {
        dbias[c] = share * sums[c], dweight[c] = share * sums[dbias.size + c];
    });
}

}  // namespace jd
