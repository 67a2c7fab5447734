// What the kernels share. __init__.py puts this file before them all, and THREADS comes from NVRTC's options.
//
// A plot is kept as bits, in tiles of 32 x 32 cells with a word for each row. With tiles = ceil(width / 32) for the
// whole batch, word w of row i of series b is bits[((b * tiles + i / 32) * tiles + w) * 32 + i % 32]. Threads on
// successive rows therefore read successive addresses. Only the tiles that touch a series' own n x n cells are
// written, and within them the cells past n are 0.

using i64 = long long;
using u32 = unsigned int;

constexpr u32 ALL = 0xffffffffu;
constexpr int WARPS = THREADS / 32;

__device__ inline int lane() { return threadIdx.x % 32; }
__device__ inline int warp_in_block() { return threadIdx.x / 32; }
__device__ inline u32 warp_in_grid() { return blockIdx.x * WARPS + warp_in_block(); }
__device__ inline i64 thread_in_grid() { return (i64)blockIdx.x * THREADS + threadIdx.x; }
__device__ inline int words_for(int cells) { return (u32)(cells + 31) / 32; }

__device__ inline i64 add(i64* total, i64 amount) {
    return (i64)atomicAdd((unsigned long long*)total, (unsigned long long)amount);
}

// The lowest `count` bits, for any count.
__device__ inline u32 low_bits(int count) { return __funnelshift_lc(ALL, 0, max(count, 0)); }

// The bits of word w of row i that lie in the Theiler band.
__device__ inline u32 band(int i, int w, int theiler) {
    return low_bits(i + theiler - 32 * w) & ~low_bits(i - theiler + 1 - 32 * w);
}

// Clear the lowest set bit, and return its place.
__device__ inline int pop_lowest(u32& word) {
    const int place = __ffs(word) - 1;
    word &= word - 1;
    return place;
}

// For each cell of a word, the cell before it. `previous` is the word before this one.
__device__ inline u32 preceding(u32 word, u32 previous) { return word << 1 | previous >> 31; }

// The first cell of each run of ones.
__device__ inline u32 starts(u32 word, u32 previous) { return word & ~preceding(word, previous); }

// All of a warp calls the next four functions together.

template <class T>
__device__ inline T warp_sum(T value) {
    for (int step = 16; step; step /= 2) value += __shfl_xor_sync(ALL, value, step);
    return value;
}

// The sum over this lane and those before it.
template <class T>
__device__ inline T warp_running_sum(T value) {
    for (int step = 1; step < 32; step *= 2) {
        const T earlier = __shfl_up_sync(ALL, value, step);
        if (lane() >= step) value += earlier;
    }
    return value;
}

template <class T>
__device__ inline void add_over_warp(i64* total, T amount) {
    amount = warp_sum(amount);
    if (lane() == 0) add(total, amount);
}

// Bit c of lane r becomes bit r of lane c, by swapping the off-diagonal blocks of ever smaller squares.
__device__ inline u32 warp_transpose(u32 word) {
    u32 left = 0x0000ffffu;
#pragma unroll
    for (int step = 16; step; step /= 2, left ^= left << step) {
        const bool lower = lane() & step;
        const u32 other = __shfl_xor_sync(ALL, word, step);
        const u32 rotated = __funnelshift_l(other, other, lower ? 32 - step : step);
        word ^= (word ^ rotated) & (lower ? left : ~left);
    }
    return word;
}

// The words of one row of a plot.
template <class Word>
struct Row {
    Word* first;

    __device__ Word& operator[](int w) const { return first[32 * (i64)w]; }
    __device__ Row from(int w) const { return {&(*this)[w]}; }
};

// The part of a batch that falls to a warp: strip `strip` (32 rows) of the plot of series `series`, with row `row`
// for this thread. A warp past the end of the batch has n = 0.
struct Strip {
    int series, strip, row, n, words, width;
    u32 tiles;

    __device__ Strip(u32 warp, const i64* sizes, int count, int width) : width(width), tiles(words_for(width)) {
        series = warp / tiles;
        strip = warp % tiles;
        row = 32 * strip + lane();
        n = series < count ? (int)sizes[series] : 0;
        words = words_for(n);
    }

    __device__ bool idle() const { return strip >= words; }  // the same for all of a warp

    template <class Word>
    __device__ Row<Word> row_of(Word* bits, u32 i) const {
        Word* plot = bits + (i64)series * (32 * tiles * tiles);
        return {plot + ((i - i % 32) * tiles + i % 32)};
    }

    // This series' part of an array that has width + 1 counts for each.
    template <class Count>
    __device__ Count* tallies(Count* counts) const { return counts + (i64)series * (width + 1); }
};

// Gives the white cells of row i that lie right of the main diagonal, word by word from word w on.
struct Whites {
    Row<const u32> rest;
    int cells_left;
    u32 wanted;

    __device__ Whites(const Strip& s, const u32* bits, int i, int w)
        : rest(s.row_of(bits, i).from(w)), cells_left(s.n - 32 * w), wanted(~low_bits(i + 1 - 32 * w)) {}

    __device__ u32 next() {
        const u32 word = ~rest[0] & wanted & low_bits(cells_left);
        rest = rest.from(1);
        cells_left -= 32;
        wanted = ALL;
        return word;
    }
};

// Counts the runs of ones in a line of cells that is fed to it word by word.
struct RunCounter {
    u32 previous = 0;
    int count = 0;

    __device__ void feed(u32 word) {
        count += __popc(starts(word, previous));
        previous = word;
    }
};

// Finds the runs of ones in a line of cells that is fed to it word by word, and then one word of zeros.
struct Runs {
    u32 previous = 0;
    int start = 0;

    // Calls found(first, end) for each run that ends in word w.
    template <class Found>
    __device__ void feed(u32 word, int w, Found found) {
        for (u32 edges = word ^ preceding(word, previous); edges;) {
            const int bit = pop_lowest(edges);
            if (word >> bit & 1) start = 32 * w + bit;
            else found(start, 32 * w + bit);
        }
        previous = word;
    }
};

// One warp's additions to a series' histogram of lengths. Noise has a great many short lines, whose atomics would
// queue at a few addresses, so lengths below 32 gather in shared memory. All of a warp constructs and flushes it.
struct Histogram {
    u32* brief;
    i64* counts;

    __device__ Histogram(u32* shared, i64* global) : brief(shared), counts(global) {
        brief[lane()] = 0;
        __syncwarp();
    }

    __device__ void count(int length, u32 times = 1) {
        if (length < 32) atomicAdd(brief + length, times);
        else add(counts + length, times);
    }

    __device__ void flush() {
        __syncwarp();
        if (brief[lane()]) add(counts + lane(), brief[lane()]);
    }
};
