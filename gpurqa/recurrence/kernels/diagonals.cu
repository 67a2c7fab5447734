// The diagonal lines of A. Those above the main diagonal count twice, for their mirror images.
//
// A warp takes 32 adjacent diagonals down the plot, 32 rows at a time: each thread cuts those diagonals' cells
// out of one row, and a transpose hands each thread 32 cells of one diagonal to scan. A block is WARPS such bands.

// Here s.row numbers a diagonal: column minus row. `words(i, w)` gives word w of row i of A, and `brief` is the warp's
// 32 words of shared memory.
template <class Words>
__device__ inline void count_diagonals(const Strip& s, const Words& words, u32* brief, i64* lines) {
    Histogram histogram(brief, s.tallies(lines));
    const auto found = [&](int start, int end) { histogram.count(end - start, s.row ? 2 : 1); };

    Runs runs;
    for (int w = s.strip; w < s.words; w++) {
        const int step = w - s.strip, row = 32 * step + lane();
        const u32 near = words(row, w), far = w + 1 < s.words ? words(row, w + 1) : 0;
        runs.feed(warp_transpose(__funnelshift_r(near, far, lane())), step, found);
    }
    runs.feed(0, s.words - s.strip, found);
    histogram.flush();
}

extern "C" __global__ void __launch_bounds__(THREADS)
diagonals(const i64* sizes, int count, int width, const u32* __restrict__ bits, i64* lines) {
    __shared__ u32 brief[WARPS][32];
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    count_diagonals(s, [&](int i, int w) { return s.row_of(bits, i)[w]; }, brief[warp_in_block()], lines);
}
