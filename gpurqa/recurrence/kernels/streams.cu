// The lines of a plot that is not kept, so that memory grows only as N. columns.cu and diagonals.cu count them as
// ever, and each word that they ask for is made on the spot, as plot.cu makes it.
//
// A launch takes the batch's warps from `first_warp` on, so that the host can divide a very long series.

// The words of A, for all of a warp to ask for together: those of 32 successive rows, at one place.
struct MadeWords {
    const Strip& s;
    Vectors vectors;
    int norm, theiler;
    float* stage;

    __device__ u32 operator()(int row, int w) const {
        const float margin = margin_of(vectors, min(row, s.n - 1));
        const u32 word = norm == EUCLIDEAN ? plot_word<EUCLIDEAN>(vectors, s.n, row, w, margin, stage)
                         : norm == MAXIMUM ? plot_word<MAXIMUM>(vectors, s.n, row, w, margin, stage)
                                           : plot_word<MANHATTAN>(vectors, s.n, row, w, margin, stage);
        return word & ~band(row, w, theiler);
    }
};

extern "C" __global__ void __launch_bounds__(THREADS, 1)
stream_columns(const i64* sizes, int count, int width, int first_warp, const double* __restrict__ samples,
               const float* __restrict__ scaled, const double* eps, int m, int tau, int norm, int theiler,
               int wants_runs, i64* degrees, i64* verticals, i64* gaps, Sums* sums) {
    __align__(16) __shared__ float stages[WARPS][32];
    __shared__ u32 brief[WARPS][64];
    const Strip s(first_warp + warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    const MadeWords words{s, Vectors(s, samples, scaled, eps, m, tau), norm, theiler, stages[warp_in_block()]};
    count_columns(s, words, wants_runs, brief[warp_in_block()], degrees, verticals, gaps, sums);
}

extern "C" __global__ void __launch_bounds__(THREADS, 1)
stream_diagonals(const i64* sizes, int count, int width, int first_warp, const double* __restrict__ samples,
                 const float* __restrict__ scaled, const double* eps, int m, int tau, int norm, int theiler,
                 i64* lines) {
    __align__(16) __shared__ float stages[WARPS][32];
    __shared__ u32 brief[WARPS][32];
    const Strip s(first_warp + warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    const MadeWords words{s, Vectors(s, samples, scaled, eps, m, tau), norm, theiler, stages[warp_in_block()]};
    count_diagonals(s, words, brief[warp_in_block()], lines);
}
