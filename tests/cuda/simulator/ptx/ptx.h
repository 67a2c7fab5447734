// The types and helpers of the C that instructions.py writes.

#include <fenv.h>
#include <math.h>

#include "../runtime/kernel.h"

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef unsigned __int128 u128;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef __int128 s128;

#define HELPER static inline __attribute__((always_inline))

typedef struct {
    Index index;
    u32 lane;
    u64 instructions;
} Thread;

HELPER Thread start_thread(void) {
    const u32 in_block = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    return (Thread){.index = threadIdx, .lane = in_block % WARP_SIZE};
}

// Floating point

typedef union { u32 bits; float value; } Float32;
typedef union { u64 bits; double value; } Float64;

HELPER float as_f32(u64 bits) { return (Float32){.bits = bits}.value; }
HELPER double as_f64(u64 bits) { return (Float64){.bits = bits}.value; }
HELPER u64 bits_of_f32(float value) { return (Float32){.value = value}.bits; }
HELPER u64 bits_of_f64(double value) { return (Float64){.value = value}.bits; }

HELPER u64 flush_subnormal(u64 bits) {
    const u32 exponent = 0x7f800000, sign = 0x80000000;
    return bits & exponent ? bits : bits & sign;
}

// Bits

HELPER u64 low_mask(u32 length) { return length >= 64 ? ~0ull : (1ull << length) - 1; }
HELPER s64 sign_extend(u64 field, u32 length) { return (s64)(field << (64 - length)) >> (64 - length); }
HELPER int leading_zeros(u64 value, int width) { return value ? __builtin_clzll(value) - (64 - width) : width; }

HELPER u64 insert_bits(u64 field, u64 base, u32 start, u32 length) {
    const u64 mask = low_mask(length) << start;
    return (base & ~mask) | (field << start & mask);
}

HELPER u64 reverse_bits(u64 value, int width) {
    value = __builtin_bswap64(value);
    value = (value & 0x0f0f0f0f0f0f0f0f) << 4 | (value >> 4 & 0x0f0f0f0f0f0f0f0f);
    value = (value & 0x3333333333333333) << 2 | (value >> 2 & 0x3333333333333333);
    value = (value & 0x5555555555555555) << 1 | (value >> 1 & 0x5555555555555555);
    return value >> (64 - width);
}

// Each of four nibbles picks one of eight bytes. Its top bit asks for that byte's sign instead.
HELPER u32 permute_bytes(u32 low, u32 high, u32 selectors) {
    u32 result = 0;
    for (int place = 0; place < 4; place++) {
        const int selector = selectors >> 4 * place & 15;
        const s8 byte = ((u64)high << 32 | low) >> 8 * (selector & 7);
        result |= (u32)(u8)(selector & 8 ? byte >> 7 : byte) << 8 * place;
    }
    return result;
}

// Conversions to integers, which clamp

HELPER s64 saturate_to_signed(double value, int width) {
    const s64 largest = low_mask(width - 1);
    const double limit = ldexp(1, width - 1);
    return isnan(value) ? 0 : value >= limit ? largest : value <= -limit ? -largest - 1 : (s64)value;
}

HELPER u64 saturate_to_unsigned(double value, int width) {
    return !(value > 0) ? 0 : value >= ldexp(1, width) ? low_mask(width) : (u64)value;
}

// Addresses

HELPER u64 aligned(u64 address, int size) {
    if (address % size) report_fault("a misaligned address");
    return address;
}

HELPER u64 shared_address(u32 offset) { return (u64)ptx_shared_memory + offset; }

// Shuffles

typedef enum { UP, DOWN, BUTTERFLY, INDEXED } Shuffle;

// The lane that a shuffle reads, or -1 if that is outside its segment. `limits` packs a clamp and a segment mask.
HELPER int source_lane(Shuffle mode, int lane, u32 step, u32 limits) {
    const int segment = limits >> 8 & 31, first = lane & segment, bound = first | (limits & 31 & ~segment);
    step &= 31;
    if (mode == UP) return lane - (int)step >= bound ? lane - step : -1;
    const int source = mode == DOWN ? lane + step : mode == BUTTERFLY ? lane ^ step : first | (step & ~segment);
    return source <= bound ? source : -1;
}
