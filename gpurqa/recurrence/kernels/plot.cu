// The plot R, as bits.
//
// A warp makes a few tiles of one strip and writes their mirror images too, so only half of the tiles are computed.
// A thread makes one word of each: its row's distances to the tile's 32 columns, held in 32 registers. A block is
// WARPS unrelated warps.
//
// Distances are first taken in float32, in units of eps and from the series' first sample. With u = 2^-24, a
// rounded sample y is off by at most u|y|, so the difference d of two is off by at most 2u(|y| + |d|), where y is
// the row's own sample. In any of the norms the distance is then off by at most 2u(S + distance), where S sums |y|
// over the row's vector, and adding up m terms costs (m + 1)u more. Near the threshold the total, even if it is a
// square, is thus within 4u(S + m + 4) of the truth. Cells within four times that of the threshold are decided
// again in float64, as the definition has it, and so is the whole row when that margin is not small. Overflow in a
// column gives infinity, which is rightly white, and values flushed to zero are far below the margin.

enum Norm { EUCLIDEAN, MAXIMUM, MANHATTAN };  // in the order of parameters.NORMS

template <Norm norm>
__device__ inline bool recurs(const double* a, const double* b, int m, int tau, double eps) {
    double total = 0;
#pragma unroll 1
    for (int k = 0; k < m; k++) {
        const double d = fabs(a[k * tau] - b[k * tau]);
        total = norm == EUCLIDEAN ? total + d * d : norm == MAXIMUM ? fmax(total, d) : total + d;
    }
    return total < (norm == EUCLIDEAN ? eps * eps : eps);
}

template <Norm norm>
__device__ inline float accumulate(float total, float d) {
    return norm == EUCLIDEAN ? fmaf(d, d, total) : norm == MAXIMUM ? fmaxf(total, fabsf(d)) : total + fabsf(d);
}

// One series' vectors, in both precisions, and its threshold.
struct Vectors {
    const double* exact;
    const float* scaled;
    int m, tau;
    double eps;

    __device__ Vectors(const Strip& s, const double* samples, const float* rounded, const double* thresholds, int m,
                       int tau)
        : m(m), tau(tau), eps(thresholds[s.series]) {
        const i64 first = (i64)s.series * (s.width + (m - 1) * tau);
        exact = samples + first;
        scaled = rounded + first;
    }
};

// How near to the threshold a total of this row must be, to be in doubt.
__device__ inline float margin_of(const Vectors& v, int row) {
    float reach = v.m + 4;
#pragma unroll 1
    for (int k = 0; k < v.m; k++) reach += fabsf(v.scaled[row + k * v.tau]);
    return reach * 0x1p-20f;
}

// Word w of this thread's row. `stage` is the warp's 32 floats of shared memory.
//
// A cell's excess over 1 - margin is negative if it is surely black, and at most 2 * margin if it is in doubt.
template <Norm norm>
__device__ inline u32 plot_word(const Vectors& v, int n, int row, int w, float margin, float* stage) {
    float totals[32];
#pragma unroll
    for (int c = 0; c < 32; c++) totals[c] = norm == MAXIMUM ? 0 : margin - 1;
    const float* own = v.scaled + min(row, n - 1);
    const float* column = v.scaled + min(32 * w + lane(), n - 1);
    int terms_left = v.m;
#pragma unroll 1
    do {
        const float y = *own;
        stage[lane()] = *column;
        __syncwarp();
#pragma unroll
        for (int c = 0; c < 32; c++) totals[c] = accumulate<norm>(totals[c], y - stage[c]);
        __syncwarp();
        own += v.tau;
        column += v.tau;
    } while (--terms_left);

    // Taken as unsigned numbers, the bits of the negative floats come after those of all others.
    u32 excesses[32], word = 0, least = ALL;
#pragma unroll
    for (int c = 31; c >= 0; c--) {
        excesses[c] = __float_as_uint(norm == MAXIMUM ? totals[c] + (margin - 1) : totals[c]);
        word = __funnelshift_l(excesses[c], word, 1);  // shifts in the sign
        least = min(least, excesses[c]);
    }

    const u32 inside = row < n ? low_bits(n - 32 * w) : 0, max_doubtful = __float_as_uint(2 * margin);
    u32 doubtful = margin < 0.25f ? 0 : ALL;
    if (least <= max_doubtful) {
#pragma unroll
        for (int c = 0; c < 32; c++) doubtful |= (u32)(excesses[c] <= max_doubtful) << c;
    }
    word &= inside & ~doubtful;
    for (doubtful &= inside; doubtful;) {
        const int c = pop_lowest(doubtful);
        word |= (u32)recurs<norm>(v.exact + row, v.exact + 32 * w + c, v.m, v.tau, v.eps) << c;
    }
    return word;
}

// A strip's tiles go from the diagonal to half-way round the plot, and are dealt out among `slices` warps.
template <Norm norm>
__device__ inline void plot_tiles(const Strip& s, const Vectors& v, int slice, int slices, float* stage, u32* bits) {
    const float margin = margin_of(v, min(s.row, s.n - 1));

    // Exactly half-way round, two strips would meet at one pair of tiles. The earlier strip takes it.
    const int tiles = (s.words + 1) / 2 + (s.words % 2 == 0 && 2 * s.strip < s.words);
    for (int offset = slice; offset < tiles; offset += slices) {
        const int w = s.strip + offset - (s.strip + offset < s.words ? 0 : s.words);
        const u32 word = plot_word<norm>(v, s.n, s.row, w, margin, stage);
        s.row_of(bits, s.row)[w] = word;
        if (offset) s.row_of(bits, 32 * w + lane())[s.strip] = warp_transpose(word);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS)
plot_bits(const i64* sizes, int count, int width, const double* __restrict__ samples, const float* __restrict__ scaled,
          const double* eps, int m, int tau, int norm, int slices, u32* __restrict__ bits) {
    __align__(16) __shared__ float stages[WARPS][32];
    const Strip s(warp_in_grid() / slices, sizes, count, width);
    if (s.idle()) return;
    const Vectors vectors(s, samples, scaled, eps, m, tau);
    const int slice = warp_in_grid() % slices;
    float* stage = stages[warp_in_block()];
    if (norm == EUCLIDEAN) plot_tiles<EUCLIDEAN>(s, vectors, slice, slices, stage, bits);
    else if (norm == MAXIMUM) plot_tiles<MAXIMUM>(s, vectors, slice, slices, stage, bits);
    else plot_tiles<MANHATTAN>(s, vectors, slice, slices, stage, bits);
}
