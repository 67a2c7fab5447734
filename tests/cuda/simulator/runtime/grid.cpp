// Runs a grid on one host thread: blocks one after another, and a fibre for each of a block's threads.
// Both go in a seeded random order, so that a missing barrier gives a wrong result.
//
// Fibres change over with the compiler's own jumps, since swapcontext makes a system call each time.

#include "grid.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>

Index threadIdx, blockIdx, blockDim, gridDim;
alignas(16) char ptx_shared_memory[MAX_SHARED_BYTES];

namespace {

constexpr unsigned LAUNCHER = MAX_THREADS;  // the context that is not a fibre
constexpr unsigned STACK_BYTES = 256 << 10;
constexpr uint64_t BLOCK_STRIDE = 2654435761;  // a prime above any number of blocks, so that each comes once

struct Thread {
    Index index;
    uint64_t instructions;
    // What it brought to the meeting of its warp, and what it takes away.
    uint32_t mask, offer, source_lane, received, votes;
    int site;
};

struct Warp {
    uint32_t waiting, returned;  // a bit for each lane
};

const Kernel* kernel;
void** arguments;
const char* fault;

Thread threads[MAX_THREADS];
Warp warps[MAX_THREADS / WARP_SIZE];
unsigned thread_count, running, returned;
unsigned ready[MAX_THREADS], ready_count;
unsigned at_barrier[MAX_THREADS], at_barrier_count;

void* contexts[MAX_THREADS + 1][5];
unsigned fibres_created;
uint64_t random_state;

unsigned random_below(unsigned end) {
    random_state = random_state * 6364136223846793005ull + 1442695040888963407ull;
    return (random_state >> 32) * end >> 32;
}

Index unravel(uint64_t number, Index shape) {
    return {unsigned(number % shape.x), unsigned(number / shape.x % shape.y), unsigned(number / shape.x / shape.y)};
}

void enter(unsigned thread) {
    running = thread;
    threadIdx = threads[thread].index;
}

__attribute__((noipa)) void jump(unsigned to) { __builtin_longjmp(contexts[to], 1); }

__attribute__((noipa)) void transfer(unsigned from, unsigned to) {
    if (!__builtin_setjmp(contexts[from])) jump(to);
}

// Hands over to a fibre that is ready, or to the launcher if none is.
void suspend(unsigned self) {
    if (ready_count == 0 || fault) return transfer(self, LAUNCHER);
    const unsigned pick = random_below(ready_count);
    enter(ready[pick]);
    ready[pick] = ready[--ready_count];
    transfer(self, running);
}

void release_block_if_complete() {
    const unsigned excused = kernel->strict_barriers ? 0 : returned;
    if (at_barrier_count + excused < thread_count) return;
    for (unsigned i = 0; i < at_barrier_count; i++) {
        if (threads[at_barrier[i]].site != threads[at_barrier[0]].site) report_fault("threads wait at different barriers");
        ready[ready_count++] = at_barrier[i];
    }
    at_barrier_count = 0;
}

// Ends the meeting at which a thread waits, if all the lanes in its mask have come.
void release_warp_if_complete(unsigned waiter) {
    Warp& warp = warps[waiter / WARP_SIZE];
    const uint32_t mask = threads[waiter].mask, excused = kernel->strict_barriers ? 0 : warp.returned;
    if (mask & ~(warp.waiting | excused)) return;

    const unsigned first = waiter - waiter % WARP_SIZE;
    const uint32_t present = warp.waiting & mask;
    uint32_t votes = 0;
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        if (present >> lane & 1 && threads[first + lane].offer) votes |= 1u << lane;
    }
    for (unsigned lane = 0; lane < WARP_SIZE; lane++) {
        if (!(present >> lane & 1)) continue;
        Thread& member = threads[first + lane];
        if (member.site != threads[waiter].site) report_fault("threads wait at different barriers");
        member.received = threads[first + member.source_lane].offer;
        member.votes = votes;
        ready[ready_count++] = first + lane;
    }
    warp.waiting &= ~present;
}

const Thread& meet_warp(uint32_t mask, uint32_t offer, unsigned source_lane, int site) {
    Thread& self = threads[running];
    self.mask = mask;
    self.offer = offer;
    self.source_lane = source_lane;
    self.site = site;
    warps[running / WARP_SIZE].waiting |= 1u << running % WARP_SIZE;
    release_warp_if_complete(running);
    suspend(running);
    return self;
}

// The thread that has just returned may be the last that others were waiting for.
void retire(unsigned thread) {
    Warp& warp = warps[thread / WARP_SIZE];
    returned++;
    warp.returned |= 1u << thread % WARP_SIZE;
    release_block_if_complete();
    for (unsigned lane = 0; lane < WARP_SIZE && warp.waiting; lane++) {
        if (warp.waiting >> lane & 1) release_warp_if_complete(thread - thread % WARP_SIZE + lane);
    }
}

// A fibre serves the same thread of every block of every launch.
void fibre() {
    const unsigned self = fibres_created++;
    transfer(self, LAUNCHER);
    while (true) {
        kernel->run_thread(arguments);
        retire(self);
        suspend(self);
    }
}

__attribute__((noipa)) void create_fibre() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = mmap(nullptr, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    context.uc_stack.ss_size = STACK_BYTES - 64 * (fibres_created % 61);  // spreads the stacks over the cache's sets
    makecontext(&context, fibre, 0);
    if (!__builtin_setjmp(contexts[LAUNCHER])) setcontext(&context);
}

void run_interleaved() {
    while (fibres_created < thread_count) create_fibre();
    std::fill(std::begin(warps), std::end(warps), Warp{});
    if (thread_count % WARP_SIZE) warps[thread_count / WARP_SIZE].returned = ~0u << thread_count % WARP_SIZE;
    for (ready_count = 0; ready_count < thread_count; ready_count++) ready[ready_count] = ready_count;
    returned = at_barrier_count = 0;
    suspend(LAUNCHER);
    if (returned < thread_count) {
        report_fault("some threads wait at a barrier that others never reach");
        fibres_created = 0;  // the old fibres are stuck inside the kernel
    }
}

void run_one_by_one() {
    for (unsigned thread = 0; thread < thread_count; thread++) {
        enter(thread);
        kernel->run_thread(arguments);
    }
}

uint64_t warp_instructions_of_block() {
    uint64_t total = 0;
    for (unsigned first = 0; first < thread_count; first += WARP_SIZE) {
        uint64_t busiest = 0;
        for (unsigned thread = first; thread < std::min(first + WARP_SIZE, thread_count); thread++) {
            busiest = std::max(busiest, threads[thread].instructions);
        }
        total += busiest;
    }
    return total;
}

}  // namespace

void sync_block(int site) {
    threads[running].site = site;
    at_barrier[at_barrier_count++] = running;
    release_block_if_complete();
    suspend(running);
}

uint32_t warp_shuffle(uint32_t mask, uint32_t value, unsigned source_lane, int site) {
    return meet_warp(mask, value, source_lane, site).received;
}

uint32_t warp_ballot(uint32_t mask, bool vote, int site) { return meet_warp(mask, vote, 0, site).votes; }

void yield_thread() {
    ready[ready_count++] = running;
    suspend(running);
}

void report_fault(const char* found) {
    if (!fault) fault = found;
}

void report_instructions(uint64_t count) { threads[running].instructions = count; }

extern "C" void simulator_seed(uint64_t seed) { random_state = seed; }

Outcome run_grid(const Kernel& launched, Index grid, Index block, unsigned dynamic_shared_bytes, void** values) {
    kernel = &launched;
    arguments = values;
    fault = nullptr;
    gridDim = grid;
    blockDim = block;
    thread_count = block.x * block.y * block.z;
    for (unsigned thread = 0; thread < thread_count; thread++) threads[thread] = {unravel(thread, block)};

    const uint64_t blocks = uint64_t(grid.x) * grid.y * grid.z, first = random_below(blocks);
    uint64_t warp_instructions = 0;
    for (uint64_t i = 0; i < blocks && !fault; i++) {
        blockIdx = unravel((first + i * BLOCK_STRIDE) % blocks, grid);
        // Volatile, since ASan would take a memset across several variables for an overrun.
        for (volatile char* byte = kernel->shared; byte < kernel->shared_end + dynamic_shared_bytes; byte++) {
            *byte = random_below(256);
        }
        kernel->interleaved ? run_interleaved() : run_one_by_one();
        warp_instructions += warp_instructions_of_block();
    }
    return {fault, warp_instructions};
}
