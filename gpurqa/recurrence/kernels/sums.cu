// Adds up the tallies into each series' Sums, as `add_up` in formulas.py does on the host. The functions
// entropy_term, clustering_term and log_of_ratio are that file's.
//
// The thread for row i takes node i, and the lines of length i + 1. A block is WARPS strips.

// The number of lines of this thread's length, or 0 if they are too short to count.
__device__ inline i64 lines_at(const Strip& s, const i64* histograms, int shortest) {
    return s.row < s.n && s.row + 1 >= shortest ? s.tallies(histograms)[s.row + 1] : 0;
}

__device__ inline void add_lines(const Strip& s, i64 lines, i64* number, i64* cells, i64* longest) {
    const u32 lanes_with_lines = __ballot_sync(ALL, lines > 0);
    if (!lanes_with_lines) return;
    add_over_warp(number, lines);
    add_over_warp(cells, lines * (s.row + 1));
    if (lanes_with_lines >> lane() == 1) atomicMax(longest, (i64)s.row + 1);
}

extern "C" __global__ void __launch_bounds__(THREADS)
add_up_lines(const i64* sizes, int count, int width, int lmin, int vmin,
             const i64* diagonals, const i64* verticals, const i64* gaps, const i64* degrees, Sums* sums) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    Sums& out = sums[s.series];
    add_lines(s, lines_at(s, diagonals, lmin), &out.diagonals, &out.diagonal_cells, &out.longest_diagonal);
    add_lines(s, lines_at(s, verticals, vmin), &out.verticals, &out.vertical_cells, &out.longest_vertical);
    add_lines(s, lines_at(s, gaps, 1), &out.gaps, &out.gap_cells, &out.longest_gap);

    const int degree = s.row < s.n ? s.tallies(degrees)[s.row] : 0;
    add_over_warp(&out.ones, degree);
    add_over_warp(&out.filled_columns, (int)(degree > 0));
    add_over_warp(&out.squared_degrees, (i64)degree * degree);
}

__device__ inline double logarithm(i64 count, const double* table) {
    i64 quotient = count, divisor = 1;
    int divisions = 0;
    for (; quotient >= LOG_TABLE_SIZE; quotient /= LOG_DIVISOR, divisor *= LOG_DIVISOR) divisions++;
    return divisions ? table[quotient] + log_of_ratio(count, quotient * divisor, divisions) : table[count];
}

// This follows add_up_lines, since an entropy's terms need the number of lines.
extern "C" __global__ void __launch_bounds__(THREADS)
add_up_terms(const i64* sizes, int count, int width, int lmin, int wants_walks, const i64* diagonals,
             const i64* gaps, const i64* degrees, const i64* walk_steps, const double* logarithms, Sums* sums) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    Sums& out = sums[s.series];
    const auto term = [&](i64 lines, i64 total) { return (i64)entropy_term(lines, logarithm(lines, logarithms), total); };
    add_over_warp(&out.diagonal_terms, term(lines_at(s, diagonals, lmin), out.diagonals));
    add_over_warp(&out.gap_terms, term(lines_at(s, gaps, 1), out.gaps));
    if (!wants_walks) return;

    // A node's closed walks are the sum of the steps up to it: those of the earlier strips, and of this one.
    const i64* steps = s.tallies(walk_steps);
    i64 earlier = 0;
    for (int i = lane(); i < 32 * s.strip; i += 32) earlier += steps[i];
    const bool is_node = s.row < s.n;
    const i64 before_strip = warp_sum(earlier);
    const i64 walks = before_strip + warp_running_sum(is_node ? steps[s.row] : 0);
    add_over_warp(&out.walks, is_node ? walks : 0);
    add_over_warp(&out.clustering_terms, is_node ? (i64)clustering_term(walks, s.tallies(degrees)[s.row]) : 0);
}
