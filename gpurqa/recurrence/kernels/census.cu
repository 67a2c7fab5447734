// Numbers the white runs right of the main diagonal, which are the nodes of eyes.cu.

// Counts each series' white runs. Within a series, those of a row are numbered from `row_firsts`. A thread counts one
// row, and a block is WARPS strips.
extern "C" __global__ void __launch_bounds__(THREADS)
census(const i64* sizes, int count, int width, const u32* __restrict__ bits, i64* white_runs, u32* row_firsts) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    Whites cells(s, bits, s.row, s.strip);
    RunCounter whites;
    for (int w = s.strip; w < s.words; w++) whites.feed(cells.next());
    const int so_far = warp_running_sum(whites.count);
    u32 first = 0;
    if (lane() == 31) first = add(white_runs + s.series, so_far);
    first = __shfl_sync(ALL, first, 31);
    if (s.row < s.n) row_firsts[(i64)s.series * width + s.row] = first + so_far - whites.count;
}

// Gives each series its range of the batch's nodes. A thread takes one series.
extern "C" __global__ void __launch_bounds__(THREADS)
allot_nodes(int count, const i64* white_runs, i64* series_firsts, i64* node_total) {
    const i64 series = thread_in_grid();
    if (series < count) series_firsts[series] = add(node_total, white_runs[series]);
}
