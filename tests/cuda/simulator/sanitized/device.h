// CUDA's built-in names, for the host. g++ reads this before the unchanged kernels, and the runtime runs them.
// Only static shared memory exists here.

#include "../runtime/kernel.h"

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
// One section holds all shared memory, so that it can be filled with garbage before each block.
#define __shared__ static __attribute__((section("shared_memory")))
extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));

#define fabs __builtin_fabs
#define fabsf __builtin_fabsf
#define fmaf __builtin_fmaf
#define fmax __builtin_fmax
#define fmaxf __builtin_fmaxf
#define fmin __builtin_fmin
#define fminf __builtin_fminf

template <class T> T min(T a, T b) { return b < a ? b : a; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

inline int __popc(unsigned word) { return __builtin_popcount(word); }
inline int __ffs(int word) { return __builtin_ffs(word); }
inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }

inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << shift % 32 >> 32;
}

inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) >> shift % 32;
}

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) {
    return ((unsigned long long)high << 32 | low) << min(shift, 32u) >> 32;
}

inline void __syncthreads(int line = __builtin_LINE()) { sync_block(line); }

inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) { warp_ballot(mask, false, line); }

inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
    return warp_ballot(mask, vote, line);
}

// A value of 64 bits goes in two halves.
template <class T>
T __shfl_sync(unsigned mask, T value, int source_lane, int line = __builtin_LINE()) {
    struct Words {
        unsigned each[sizeof(T) / 4];
    };
    Words words = __builtin_bit_cast(Words, value);
    for (unsigned& word : words.each) word = warp_shuffle(mask, word, source_lane % WARP_SIZE, line);
    return __builtin_bit_cast(T, words);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step, int line = __builtin_LINE()) {
    return __shfl_sync(mask, value, threadIdx.x ^ step, line);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned step, int line = __builtin_LINE()) {
    return __shfl_sync(mask, value, threadIdx.x % WARP_SIZE < step ? threadIdx.x : threadIdx.x - step, line);
}

// Fibres never pre-empt, so every atomic lets other threads run between the reads that led to it and its write.
template <class T, class Update>
T atomically(T* place, Update update) {
    yield_thread();
    const T old = *place;
    *place = update(old);
    return old;
}

template <class T> T atomicAdd(T* place, T value) { return atomically(place, [=](T old) { return old + value; }); }
template <class T> T atomicOr(T* place, T value) { return atomically(place, [=](T old) { return old | value; }); }
template <class T> T atomicMin(T* place, T value) { return atomically(place, [=](T old) { return min(old, value); }); }
template <class T> T atomicMax(T* place, T value) { return atomically(place, [=](T old) { return max(old, value); }); }

template <class T>
T atomicCAS(T* place, T expected, T value) {
    return atomically(place, [=](T old) { return old == expected ? value : old; });
}
