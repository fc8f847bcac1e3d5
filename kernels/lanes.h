// Lanes<W, E> handles W neighbouring values of type E at once. A GPU thread has one lane; a CPU has
// as many as its vectors hold (cpu/vectors.h). Maths written on `Lanes::V` serves both.
#pragma once
#include <cmath>
#include <cstring>

#include "tensor.h"

namespace jd {

template <class To, class From>
JD_INLINE To bit_cast(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

// The upper half of a float's bits, rounded to nearest even. U is uint32_t or a vector of it.
template <class U, class V>
JD_INLINE U bf16_bits(V value) {
    U bits = bit_cast<U>(value);
    return value != value ? U{} + 0x7fc0u : (bits + 0x7fffu + ((bits >> 16) & 1u)) >> 16;
}

JD_INLINE int lowest_bit(unsigned set) {
#ifdef __CUDA_ARCH__
    return __ffs(set) - 1;
#else
    return __builtin_ctz(set);
#endif
}

template <int W, class E = float>
struct Lanes;

template <class E>
struct Lanes<1, E> {
    using V = E;
    static constexpr int width = 1;

    static JD_INLINE V fill(E value) { return value; }
    template <class T>
    static JD_INLINE V load(const T* from) {
        return *from;
    }
    static JD_INLINE V load(const bf16* from) {
        return bit_cast<float>(uint32_t(from->bits) << 16);
    }
    template <class T>
    static JD_INLINE void store(T* to, V value) {
        *to = T(value);
    }
    static JD_INLINE void store(bf16* to, V value) { to->bits = bf16_bits<uint32_t>(float(value)); }

    static JD_INLINE E lane(V value, int) { return value; }
    static JD_INLINE unsigned bits(bool condition) { return condition; }
    static JD_INLINE V sqrt(V value) { return std::sqrt(value); }
    static JD_INLINE V exp(V value) { return std::exp(value); }
};

using Scalar = Lanes<1>;

template <class L>
using Value = typename L::V;

template <class V>
JD_INLINE V smaller(V a, V b) {
    return a < b ? a : b;
}
template <class V>
JD_INLINE V larger(V a, V b) {
    return a > b ? a : b;
}
template <class V>
JD_INLINE V clamped(V value, V low, V high) {
    return smaller(larger(value, low), high);
}
template <class V>
JD_INLINE V magnitude(V value) {
    return larger(value, -value);
}
template <class V>
JD_INLINE V relu(V value) {
    return value < 0 ? V{} : value;
}  // keeps NaN

}  // namespace jd
