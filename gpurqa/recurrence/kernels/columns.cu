// Everything that is counted down the columns of A: degrees, vertical lines, gaps and recurrence times.
// It also turns R into A, by clearing the Theiler band in place.
//
// A thread scans one row, which by symmetry is a column, and touches no other row. A warp pools its strip's short
// lengths and times. A block is WARPS strips.

extern "C" __global__ void __launch_bounds__(THREADS)
columns(const i64* sizes, int count, int width, u32* __restrict__ bits, int theiler,
        i64* degrees, i64* verticals, i64* gaps, Sums* sums) {
    __shared__ u32 brief[WARPS][2][32];
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    Histogram black(brief[warp_in_block()][0], s.tallies(verticals));
    Histogram white(brief[warp_in_block()][1], s.tallies(gaps));

    int degree = 0, last_start = 0, last_end = 0, span = 0, steps = 0;
    const auto found = [&](int start, int end) {
        black.count(end - start);
        if (degree) white.count(start - last_end);
        if (last_start) {  // a run that starts in the first row is no transition
            span += start - last_start;
            steps++;
        }
        degree += end - start;
        last_start = start;
        last_end = end;
    };
    const auto row = s.row_of(bits, s.row);
    const int band_start = max(s.row - theiler + 1, 0), band_end = min(s.row + theiler, s.n);
#pragma unroll 1
    for (int w = band_start / 32; 32 * w < band_end; w++) row[w] &= ~cells_between(band_start, band_end, w);
    Runs runs;
    for (int w = 0; w < s.words; w++) runs.feed(row[w], w, found);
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
