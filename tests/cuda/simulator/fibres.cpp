// Runs a grid on one host thread: blocks one after another, and a fibre for each of a block's threads.
// Both go in a seeded random order, so that a missing barrier gives a wrong result.
//
// This file is built without sanitizers. It switches with the compiler's own jumps, since swapcontext makes a
// system call each time.

#include "fibres.h"

#include <sys/mman.h>
#include <ucontext.h>

Index threadIdx, blockIdx, blockDim, gridDim;

namespace fibres {
namespace {

constexpr unsigned MOST_THREADS = 1024, STACK_BYTES = 256 << 10;

struct Meeting {
    unsigned arrived, round, offers[2][32];  // a lane may reach the next meeting before others have read this one
    int line;
};

void* contexts[MOST_THREADS + 1][5];  // the last is the launcher's
unsigned created, finished, ready[MOST_THREADS], ready_count;
Meeting warps[MOST_THREADS / 32], block;
Launch current;
const char* fault;
unsigned long long state;

unsigned random_below(unsigned end) {
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return (state >> 32) * end >> 32;
}

__attribute__((noinline, noipa)) void jump(unsigned to) { __builtin_longjmp(contexts[to], 1); }

__attribute__((noinline, noipa)) void transfer(unsigned from, unsigned to) {
    if (!__builtin_setjmp(contexts[from])) jump(to);
}

// Hands over to a fibre that is ready, or to the launcher if none is.
void suspend(unsigned self) {
    if (ready_count == 0 || fault) return transfer(self, MOST_THREADS);
    const unsigned pick = random_below(ready_count);
    threadIdx.x = ready[pick];
    ready[pick] = ready[--ready_count];
    transfer(self, threadIdx.x);
}

void fibre() {
    const unsigned self = created++;
    transfer(self, MOST_THREADS);
    while (true) {
        current.body(current.arguments);
        finished++;
        suspend(self);
    }
}

__attribute__((noinline, noipa)) void create() {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = mmap(0, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    context.uc_stack.ss_size = STACK_BYTES;
    makecontext(&context, fibre, 0);
    if (!__builtin_setjmp(contexts[MOST_THREADS])) setcontext(&context);
}

void meet(Meeting& meeting, unsigned first, unsigned members, int line) {
    if (meeting.arrived && meeting.line != line) fault = "threads wait at different barriers";
    meeting.line = line;
    if (++meeting.arrived == members) {
        meeting.arrived = 0;
        meeting.round++;
        for (unsigned i = 0; i < members; i++) ready[ready_count++] = first + i;
    }
    suspend(threadIdx.x);
}

void run_block() {
    for (volatile char* byte = current.shared; byte < current.shared_end; byte++) *byte = random_below(256);
    for (unsigned i = 0; i < current.threads; i++) warps[i / 32].arrived = 0, ready[i] = i;
    block.arrived = finished = 0;
    ready_count = current.threads;
    suspend(MOST_THREADS);
    if (!fault && finished < current.threads) fault = "some threads wait at a barrier that others never reach";
}

}  // namespace

void yield() {
    ready[ready_count++] = threadIdx.x;
    suspend(threadIdx.x);
}

void meet_block(int line) { meet(block, 0, current.threads, line); }

const unsigned* meet_warp(unsigned mask, unsigned offer, int line) {
    if (mask != ~0u) fault = "only full-warp masks are simulated";
    Meeting& warp = warps[threadIdx.x / 32];
    unsigned* offers = warp.offers[warp.round % 2];
    offers[threadIdx.x % 32] = offer;
    meet(warp, threadIdx.x / 32 * 32, 32, line);
    return offers;
}

const char* launch(const Launch& request) {
    if (request.threads > MOST_THREADS) return "a block has at most 1024 threads";
    current = request;
    state = request.seed;
    gridDim.x = request.blocks;
    blockDim.x = request.threads;
    while (created < request.threads) create();
    // The stride is a prime above any number of blocks, so each block comes once.
    const unsigned long long first = random_below(request.blocks), stride = 2654435761;
    for (unsigned i = 0; i < request.blocks && !fault; i++) {
        blockIdx.x = (first + i * stride) % request.blocks;
        run_block();
    }
    const char* outcome = fault;
    if (fault) created = 0, fault = nullptr;  // the old fibres are stuck inside the kernel
    return outcome;
}

}  // namespace fibres
