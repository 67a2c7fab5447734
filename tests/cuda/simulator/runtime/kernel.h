// What a kernel sees of the runtime, whether it was translated from PTX to C or built from its source by g++.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { WARP_SIZE = 32, MAX_THREADS = 1024, MAX_SHARED_BYTES = 48 << 10 };

typedef struct {
    unsigned x, y, z;
} Index;

// A library of kernels exports one of these for each, under the name "kernel_" and the kernel's own.
typedef struct {
    const char* name;
    void (*run_thread)(void** arguments);
    int parameter_count;
    const int* parameter_bytes;
    // Its threads wait for each other or use atomics, so they have to take turns.
    bool interleaved;
    // A barrier needs every thread, as CUDA C++ has it. PTX counts a thread that has returned as having arrived.
    bool strict_barriers;
    // Static shared memory. In PTX, dynamic shared memory follows it.
    char *shared, *shared_end;
} Kernel;

extern Index threadIdx, blockIdx, blockDim, gridDim;
// The shared memory of kernels from PTX, whose shared addresses are offsets into this.
extern char ptx_shared_memory[MAX_SHARED_BYTES];

// `site` tells barriers apart: threads that meet must give the same one.
void sync_block(int site);
// These two wait for the lanes in `mask`.
uint32_t warp_shuffle(uint32_t mask, uint32_t value, unsigned source_lane, int site);
uint32_t warp_ballot(uint32_t mask, bool vote, int site);
// Lets other threads run, as they might just before an atomic.
void yield_thread(void);
// Ends the launch with an error. Only the first is kept.
void report_fault(const char* fault);
// Notes how many instructions this thread has run, as it returns.
void report_instructions(uint64_t count);

#ifdef __cplusplus
}
#endif
