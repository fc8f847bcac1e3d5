// A kernel that is sound on the CPU, but calls a host function on the GPU.
#include <loops.h>

namespace jd {

inline float only_on_the_host() { return 1; }

inline void planted(Tensor<float> out) {
    for_each(out.size, [=] JD_BODY(Index i) { out[i] = only_on_the_host(); });
}

}  // namespace jd
