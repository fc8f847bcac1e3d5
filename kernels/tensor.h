// Views of Jittor's variables, and temporary memory on the op's device.
#pragma once
#include <executor.h>
#include <var.h>

#include <cstdint>

#ifdef __CUDACC__
#define JD_INLINE __host__ __device__ __forceinline__
#define JD_UNROLL _Pragma("unroll")
#else
#define JD_INLINE inline __attribute__((always_inline))
#define JD_UNROLL _Pragma("GCC unroll 16")
#endif

namespace jd {

using Index = int64_t;

struct bf16 {
    uint16_t bits;
};

JD_INLINE Index divide_up(Index a, Index b) { return (a + b - 1) / b; }

// Dense and row-major. An optional operand that was left out has size 0.
template <class T>
struct Tensor {
    T* data;
    Index size;
    jittor::Var* var;  // host only

    explicit Tensor(jittor::Var* v) : data(static_cast<T*>(v->mem_ptr)), size(v->num), var(v) {}
    JD_INLINE T& operator[](Index i) const { return data[i]; }
    JD_INLINE T* operator+(Index i) const { return data + i; }

    Index dim(int axis) const { return var->shape[axis < 0 ? axis + var->shape.size() : axis]; }
    Index cols() const { return dim(-1); }
    Index rows() const { return size ? size / cols() : 0; }
    // For an output declared with a negative length, which is its upper bound.
    void set_length(Index length) const { var->set_shape({length}); }
};

// Uninitialised memory from Jittor's pool. Work on a GPU is ordered by one stream, so the memory
// may go back to the pool as soon as the kernels that use it are queued.
template <class T>
class Scratch {
    jittor::Allocation allocation_;

public:
    explicit Scratch(Index count)
        : allocation_(jittor::exe.allocator, (count > 0 ? count : 1) * sizeof(T)) {}
    T* get() const { return static_cast<T*>(allocation_.ptr); }
};

}  // namespace jd
