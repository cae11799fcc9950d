// Tensor cores: nvcuda::wmma with f32 sums.
//
// Each lane in turn holds an equal part of a tile, counted row by row. A card spreads them in another way, which
// CUDA does not define and no kernel may rely on.
#pragma once

#include <type_traits>

#include "cuda_bf16.h"
#include "cuda_fp16.h"
#include "emulated_threads.h"

namespace nvcuda::wmma {

struct matrix_a;
struct matrix_b;
struct accumulator;
struct row_major;
struct col_major;
enum layout_t { mem_row_major, mem_col_major };

namespace precision {
struct tf32;
}

// It keeps 10 bits of the mantissa, and rounds a tie away from zero.
inline float __float_to_tf32(float value) {
    return __builtin_bit_cast(float, (__builtin_bit_cast(unsigned, value) + 0x1000u) & 0xffffe000u);
}

constexpr unsigned SUMS = 256;

template <class Use, int M, int N, int K, class Value, class Layout = void> struct fragment {
    static_assert(M * N == SUMS && (K == 16 || K == 8));
    static_assert(!std::is_same_v<Use, accumulator> || std::is_same_v<Value, float>);
    static constexpr unsigned rows = std::is_same_v<Use, matrix_b> ? K : M;
    static constexpr unsigned columns = std::is_same_v<Use, matrix_a> ? K : N;
    static constexpr int num_elements = rows * columns / WARP_THREADS;
    static constexpr bool is_row_major = std::is_same_v<Layout, row_major>;
    float x[num_elements];
};

template <class Value> struct Transfer {
    float *own;
    Value *memory;
    unsigned stride;
    bool is_row_major;
};

struct Product { float *result; const float *left, *right, *sums; };

// A constant Value is loaded, and any other is stored.
template <class Fragment, class Value>
[[gnu::optimize("O3"), gnu::no_sanitize("undefined")]] void transfer(void **operands) {
    const auto first = *static_cast<Transfer<Value> *>(operands[0]);
    if (reinterpret_cast<unsigned long>(first.memory) % 32) stop_kernel("a tile is not aligned to 32 bytes");
    if (first.stride * sizeof(Value) % 16) stop_kernel("a tile's stride is no multiple of 16 bytes");
    unsigned row_step = first.is_row_major ? first.stride : 1, column_step = first.is_row_major ? 1 : first.stride;
    for (unsigned lane = 0; lane < WARP_THREADS; lane++) {
        const auto &own = *static_cast<Transfer<Value> *>(operands[lane]);
        if (own.memory != first.memory || own.stride != first.stride) stop_kernel("a warp names different tiles");
        for (unsigned index = 0; index < Fragment::num_elements; index++) {
            unsigned place = lane * Fragment::num_elements + index;
            Value &stored = first.memory[place / Fragment::columns * row_step + place % Fragment::columns * column_step];
            if constexpr (std::is_const_v<Value>) own.own[index] = stored;
            else stored = own.own[index];
        }
    }
}

template <class Left, class Right>
[[gnu::optimize("O3"), gnu::no_sanitize("undefined")]] void multiply(void **operands) {
    constexpr unsigned LANE_SUMS = SUMS / WARP_THREADS, DEPTH = Left::columns, COLUMNS = Right::columns;
    using LaneSums = float __attribute__((vector_size(LANE_SUMS * sizeof(float)), aligned(4)));
    Product **lanes = reinterpret_cast<Product **>(operands);
    float left[Left::rows * DEPTH], right[DEPTH * COLUMNS];
    for (unsigned lane = 0; lane < WARP_THREADS; lane++) {
        __builtin_memcpy(left + lane * Left::num_elements, lanes[lane]->left, sizeof(Left::x));
        __builtin_memcpy(right + lane * Right::num_elements, lanes[lane]->right, sizeof(Right::x));
    }
    for (unsigned lane = 0; lane < WARP_THREADS; lane++) {
        unsigned row = lane * LANE_SUMS / COLUMNS, column = lane * LANE_SUMS % COLUMNS;
        LaneSums sums = *reinterpret_cast<const LaneSums *>(lanes[lane]->sums);
        for (unsigned depth = 0; depth < DEPTH; depth++) {
            sums += left[row * DEPTH + depth] * *reinterpret_cast<const LaneSums *>(right + depth * COLUMNS + column);
        }
        *reinterpret_cast<LaneSums *>(lanes[lane]->result) = sums;
    }
}

template <class Fragment> void fill_fragment(Fragment &tile, float value) {
    for (float &own : tile.x) own = value;
}

template <class Fragment, class Value>
[[gnu::noinline]] void load_matrix_sync(Fragment &tile, const Value *memory, unsigned stride) {
    Transfer<const Value> operands{tile.x, memory, stride, Fragment::is_row_major};
    join_warp(transfer<Fragment, const Value>, &operands);
}

template <class Fragment>
[[gnu::noinline]] void store_matrix_sync(float *memory, Fragment &tile, unsigned stride, layout_t layout) {
    Transfer<float> operands{tile.x, memory, stride, layout == mem_row_major};
    join_warp(transfer<Fragment, float>, &operands);
}

template <class Sums, class Left, class Right>
[[gnu::noinline]] void mma_sync(Sums &result, const Left &left, const Right &right, const Sums &sums) {
    Product operands{result.x, left.x, right.x, sums.x};
    join_warp(multiply<Left, Right>, &operands);
}

}  // namespace nvcuda::wmma
