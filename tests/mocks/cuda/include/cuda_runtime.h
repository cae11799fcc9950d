// The part of CUDA C++ that vlaprof's kernels use, for g++. A kernel that needs more does not compile.
#pragma once

#include <utility>

#include "emulated_threads.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))

// cubecl declares `extern __shared__ uint8 dynamic_shared_mem[]`. This turns that into a pointer to the block's memory.
#define dynamic_shared_mem (*block_shared_memory)
extern unsigned char (*block_shared_memory)[] asm("shared_memory");

using uint3 = Position;
inline uint3 make_uint3(unsigned x, unsigned y, unsigned z) { return {x, y, z}; }

inline void __syncwarp() { join_warp(nullptr, nullptr); }

template <class Number> Number min(Number a, Number b) { return a < b ? a : b; }
template <class Number> Number max(Number a, Number b) { return a > b ? a : b; }
// As on a card, these two ignore a NaN.
inline float min(float a, float b) { return __builtin_fminf(a, b); }
inline float max(float a, float b) { return __builtin_fmaxf(a, b); }
inline float exp(float x) { return __builtin_expf(x); }
inline float log(float x) { return __builtin_logf(x); }
inline float erf(float x) { return __builtin_erff(x); }
inline float sqrt(float x) { return __builtin_sqrtf(x); }
inline float fma(float a, float b, float c) { return __builtin_fmaf(a, b, c); }

template <class... Parameters, std::size_t... INDICES>
void call_with_arguments(void (*kernel)(Parameters...), void **arguments, std::index_sequence<INDICES...>) {
    kernel(*static_cast<Parameters *>(arguments[INDICES])...);
}

// cuLaunchKernel gives a pointer to each argument.
template <class... Parameters> void call_with_arguments(void (*kernel)(Parameters...), void **arguments) {
    call_with_arguments(kernel, arguments, std::index_sequence_for<Parameters...>());
}

inline unsigned __umulhi(unsigned left, unsigned right) { return static_cast<unsigned long>(left) * right >> 32; }
inline bool isnan(float value) { return __builtin_isnan(value); }
