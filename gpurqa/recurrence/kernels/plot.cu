// The plot R, as bits.
//
// A warp makes one tile of 32 x 32 cells and writes its mirror image too, so only half of the tiles are computed.
// A thread makes one word: its row's distances to the tile's 32 columns, held in 32 registers. A block is WARPS
// unrelated tiles.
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

// Word w of row `row`. `stage` is the warp's 32 floats of shared memory.
template <Norm norm>
__device__ inline u32 plot_word(const double* x, int n, int row, int w, int m, int tau, double eps, float* stage) {
    const double* own = x + min(row, n - 1);
    const double* column = x + min(32 * w + lane(), n - 1);
    const double zero = x[0], scale = 1 / eps;
    float totals[32] = {}, reach = m + 4;
#pragma unroll 1
    for (int k = 0; k < m; k++) {
        const float y = (float)((own[k * tau] - zero) * scale);
        stage[lane()] = (float)((column[k * tau] - zero) * scale);
        reach += fabsf(y);
        __syncwarp();
#pragma unroll
        for (int c = 0; c < 32; c++) totals[c] = accumulate<norm>(totals[c], y - stage[c]);
        __syncwarp();
    }

    u32 word = 0;
    float nearest = 1;
#pragma unroll
    for (int c = 31; c >= 0; c--) {
        totals[c] -= 1;
        word = __funnelshift_l(__float_as_uint(totals[c]), word, 1);  // shifts in the sign
        nearest = fminf(nearest, fabsf(totals[c]));
    }

    const u32 inside = row < n ? cells_between(0, n, w) : 0;
    const float margin = reach * 0x1p-20f;
    u32 doubtful = margin < 0.25f ? 0 : ALL;
    if (nearest <= margin) {
#pragma unroll
        for (int c = 0; c < 32; c++) doubtful |= (u32)(fabsf(totals[c]) <= margin) << c;
    }
    word &= inside & ~doubtful;
    for (doubtful &= inside; doubtful;) {
        const int c = pop_lowest(doubtful);
        word |= (u32)recurs<norm>(own, x + 32 * w + c, m, tau, eps) << c;
    }
    return word;
}

// Takes tiles / 2 + 1 warps for each strip: a strip's tiles from the diagonal to half-way round the plot.
extern "C" __global__ void __launch_bounds__(THREADS)
plot_bits(const i64* sizes, int count, int width, const double* __restrict__ samples, const double* eps,
          int m, int tau, int norm, u32* __restrict__ bits) {
    __align__(16) __shared__ float stages[WARPS][32];
    const u32 offsets = words_for(width) / 2 + 1;
    const Strip s(warp_in_grid() / offsets, sizes, count, width);
    const int offset = warp_in_grid() % offsets;
    // Exactly half-way round, two strips would meet at one pair of tiles. The earlier strip takes it.
    if (s.idle() || 2 * offset > s.words || (2 * offset == s.words && s.strip >= offset)) return;

    const int w = s.strip + offset - (s.strip + offset < s.words ? 0 : s.words);
    const double* x = samples + (i64)s.series * (width + (m - 1) * tau);
    const double threshold = eps[s.series];
    float* stage = stages[warp_in_block()];
    const u32 word = norm == EUCLIDEAN ? plot_word<EUCLIDEAN>(x, s.n, s.row, w, m, tau, threshold, stage)
                     : norm == MAXIMUM ? plot_word<MAXIMUM>(x, s.n, s.row, w, m, tau, threshold, stage)
                                       : plot_word<MANHATTAN>(x, s.n, s.row, w, m, tau, threshold, stage);
    bits[s.at(s.row, w)] = word;
    if (offset) bits[s.at(32 * w + lane(), s.strip)] = warp_transpose(word);
}
