// Everything that is counted down the columns of A: degrees, vertical lines, gaps and recurrence times.
// It also turns R into A, by clearing the Theiler band in place.
//
// A thread scans one row, which by symmetry is a column, and touches no other row. A warp pools its strip's short
// lengths and times. A block is WARPS strips.

extern "C" __global__ void __launch_bounds__(THREADS)
columns(const i64* sizes, int count, int width, u32* __restrict__ bits, int theiler,
        i64* degrees, i64* verticals, i64* gaps, i64* onset_span, i64* onset_steps) {
    __shared__ u32 brief[WARPS][2][32];
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    Histogram black(brief[warp_in_block()][0], verticals + (i64)s.series * (width + 1));
    Histogram white(brief[warp_in_block()][1], gaps + (i64)s.series * (width + 1));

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
    Runs runs;
    for (int w = 0; w < s.words; w++) {
        const u32 r = bits[s.at(s.row, w)], a = r & ~cells_between(s.row - theiler + 1, s.row + theiler, w);
        if (a != r) bits[s.at(s.row, w)] = a;
        runs.feed(a, w, found);
    }
    runs.feed(0, s.words, found);

    if (s.row < s.n) {
        degrees[(i64)s.series * width + s.row] = degree;
        if (degree == 0) white.count(s.n);
    }
    black.flush();
    white.flush();
    span = warp_sum(span);
    steps = warp_sum(steps);
    if (lane() == 0) {
        add(onset_span + s.series, span);
        add(onset_steps + s.series, steps);
    }
}
