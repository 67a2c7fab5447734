#pragma once

#include "kernel.h"

struct Outcome {
    const char* fault;           // null if the kernel ran to its end
    uint64_t warp_instructions;  // for each warp, those of its busiest thread
};

Outcome run_grid(const Kernel& kernel, Index grid, Index block, unsigned dynamic_shared_bytes, void** arguments);
