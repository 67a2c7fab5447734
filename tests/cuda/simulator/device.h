// CUDA's built-in names, for the host. g++ reads this before the unchanged kernels, and fibres.cpp runs them.
// Only one-dimensional launches, static shared memory and full-warp masks exist here.

#include "fibres.h"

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

inline void __syncthreads(int line = __builtin_LINE()) { fibres::meet_block(line); }

inline void __syncwarp(unsigned mask = ~0u, int line = __builtin_LINE()) { fibres::meet_warp(mask, 0, line); }

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step, int line = __builtin_LINE()) {
    const unsigned* offers = fibres::meet_warp(mask, __builtin_bit_cast(unsigned, value), line);
    return __builtin_bit_cast(T, offers[(threadIdx.x ^ step) % 32]);
}

inline unsigned __ballot_sync(unsigned mask, int vote, int line = __builtin_LINE()) {
    const unsigned* offers = fibres::meet_warp(mask, vote != 0, line);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; lane++) votes |= offers[lane] << lane;
    return votes;
}

// Fibres never pre-empt, so every atomic lets other threads run between the reads that led to it and its write.
template <class T, class Update>
T atomically(T* place, Update update) {
    fibres::yield();
    const T old = *place;
    *place = update(old);
    return old;
}

template <class T> T atomicAdd(T* place, T value) { return atomically(place, [=](T old) { return old + value; }); }
template <class T> T atomicOr(T* place, T value) { return atomically(place, [=](T old) { return old | value; }); }
template <class T> T atomicMin(T* place, T value) { return atomically(place, [=](T old) { return min(old, value); }); }

template <class T>
T atomicCAS(T* place, T expected, T value) {
    return atomically(place, [=](T old) { return old == expected ? value : old; });
}

// A kernel's parameters as NumPy type codes, with a star before each pointer, for the stand-in CuPy to check.
template <class T> struct Code;
template <> struct Code<bool> { static constexpr char text[] = "?"; };
template <> struct Code<int> { static constexpr char text[] = "i"; };
template <> struct Code<unsigned> { static constexpr char text[] = "I"; };
template <> struct Code<long long> { static constexpr char text[] = "q"; };
template <> struct Code<float> { static constexpr char text[] = "f"; };
template <> struct Code<double> { static constexpr char text[] = "d"; };
template <class T> struct Code<const T> : Code<T> {};
template <class T> struct Code<T*> { static constexpr char text[] = {'*', Code<T>::text[0], 0}; };

template <class... Parameters>
void list_parameters(void (*)(Parameters...), void (*note)(const char*)) { (note(Code<Parameters>::text), ...); }

template <class... Parameters, unsigned... places>
void call(void (*kernel)(Parameters...), void** arguments, fibres::Places<places...>) {
    kernel(*(Parameters*)arguments[places]...);
}

template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
    call(kernel, arguments, fibres::Places<__integer_pack(sizeof...(Parameters))...>());
}

#define EXPORT(kernel)                                                                                       \
    extern "C" void parameters_of_##kernel(void (*note)(const char*)) { list_parameters(kernel, note); }     \
    extern "C" const char* launch_##kernel(unsigned blocks, unsigned threads, void** values, unsigned seed) { \
        const auto body = [](void** arguments) { call(kernel, arguments); };                                 \
        return fibres::launch({body, values, blocks, threads, seed, __start_shared_memory, __stop_shared_memory}); \
    }
