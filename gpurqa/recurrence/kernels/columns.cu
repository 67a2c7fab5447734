// Everything that is counted down the columns of A: degrees, vertical lines, gaps and recurrence times.
//
// A thread scans one row, which by symmetry is a column, and touches no other row. A warp pools its strip's short
// lengths and times. A block is WARPS strips.

// `words(i, w)` gives word w of row i of A, and `brief` is the warp's 64 words of shared memory. Unless `wants_runs`,
// only the degrees are counted.
template <class Words>
__device__ inline void count_columns(const Strip& s, const Words& words, bool wants_runs, u32* brief,
                                     i64* degrees, i64* verticals, i64* gaps, Sums* sums) {
    Histogram black(brief, s.tallies(verticals)), white(brief + 32, s.tallies(gaps));
    int degree = 0, last_start = 0, last_end = 0, span = 0, steps = 0;
    const auto found = [&](int start, int end) {
        black.count(end - start);
        if (last_end) white.count(start - last_end);
        if (last_start) {  // a run that starts in the first row is no transition
            span += start - last_start;
            steps++;
        }
        last_start = start;
        last_end = end;
    };
    Runs runs;
    for (int w = 0; w < s.words; w++) {
        const u32 word = words(s.row, w);
        degree += __popc(word);
        if (wants_runs) runs.feed(word, w, found);
    }
    runs.feed(0, s.words, found);

    if (s.row < s.n) {
        s.tallies(degrees)[s.row] = degree;
        if (degree == 0) white.count(s.n);
    }
    black.flush();
    white.flush();
    add_over_warp(&sums[s.series].onset_span, span);
    add_over_warp(&sums[s.series].onset_steps, steps);
}

// This also turns a kept plot from R into A, by clearing the Theiler band in place.
extern "C" __global__ void __launch_bounds__(THREADS)
columns(const i64* sizes, int count, int width, u32* __restrict__ bits, int theiler,
        int wants_runs, i64* degrees, i64* verticals, i64* gaps, Sums* sums) {
    __shared__ u32 brief[WARPS][64];
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    const auto row = s.row_of(bits, s.row);
#pragma unroll 1
    for (int w = max(s.row - theiler + 1, 0) / 32; 32 * w < min(s.row + theiler, s.n); w++) {
        row[w] &= ~band(s.row, w, theiler);
    }
    const auto words = [&](int, int w) { return row[w]; };
    count_columns(s, words, wants_runs, brief[warp_in_block()], degrees, verticals, gaps, sums);
}
