// Counts that come before any other work on a plot. A thread counts one row, and a block is WARPS strips.

// The black cells of each series' R, for the search for a fixed recurrence rate.
extern "C" __global__ void __launch_bounds__(THREADS)
black_cells(const i64* sizes, int count, int width, const u32* __restrict__ bits, i64* totals) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    const auto row = s.row_of(bits, s.row);
    int cells = 0;
#pragma unroll 4
    for (int w = 0; w < s.words; w++) cells += __popc(row[w]);
    add_over_warp(totals + s.series, cells);
}

// Counts each series' black runs, which decide whether it is refused, and its white runs right of the diagonal,
// which are the nodes of eyes.cu. Within a series, those of a row are numbered from `row_firsts`.
extern "C" __global__ void __launch_bounds__(THREADS)
census(const i64* sizes, int count, int width, const u32* __restrict__ bits, int max_runs,
       i64* black_runs, i64* white_runs, u32* row_firsts) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;

    const bool could_be_refused = (i64)s.n * ((s.n + 1) / 2) > max_runs;
    if (could_be_refused) {
        const auto row = s.row_of(bits, s.row);
        RunCounter blacks;
        for (int w = 0; w < s.words; w++) blacks.feed(row[w]);
        add_over_warp(black_runs + s.series, blacks.count);
    }

    Whites cells(s, bits, s.row, s.strip);
    RunCounter whites;
    for (int w = s.strip; w < s.words; w++) whites.feed(cells.next());
    const int so_far = warp_running_sum(whites.count);
    u32 first = 0;
    if (lane() == 31) first = add(white_runs + s.series, so_far);
    first = __shfl_sync(ALL, first, 31);
    if (s.row < s.n) row_firsts[(i64)s.series * width + s.row] = first + so_far - whites.count;
}

// Gives a refused series the size 0, and each other one its range of the batch's nodes. A thread takes one series.
extern "C" __global__ void __launch_bounds__(THREADS)
admit(const i64* sizes, int count, int max_runs, const i64* black_runs, const i64* white_runs,
      i64* admitted_sizes, i64* series_firsts, i64* node_total, Sums* sums) {
    const i64 series = thread_in_grid();
    if (series >= count) return;
    const bool refused = black_runs[series] > max_runs;
    sums[series].refused = refused;
    admitted_sizes[series] = refused ? 0 : sizes[series];
    series_firsts[series] = add(node_total, refused ? 0 : white_runs[series]);
}
