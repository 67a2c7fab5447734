// What device.h needs of fibres.cpp.

struct Index {
    unsigned x;
};
extern Index threadIdx, blockIdx, blockDim, gridDim;

namespace fibres {

template <unsigned...> struct Places {};

struct Launch {
    void (*body)(void**);
    void** arguments;
    unsigned blocks, threads, seed;
    char *shared, *shared_end;
};

// Runs a grid. Returns what went wrong, or null.
const char* launch(const Launch& request);

void yield();
void meet_block(int line);
// Waits for all 32 lanes, and returns what each offered.
const unsigned* meet_warp(unsigned mask, unsigned offer, int line);

}  // namespace fibres
