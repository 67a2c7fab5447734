// Counts the black cells of each series' R, for the search for a fixed recurrence rate.
//
// A thread counts one row, and a warp adds its strip's cells to the series. A block is WARPS strips.

extern "C" __global__ void __launch_bounds__(THREADS)
black_cells(const i64* sizes, int count, int width, const u32* __restrict__ bits, i64* totals) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    int cells = 0;
#pragma unroll 4
    for (int w = 0; w < s.words; w++) cells += __popc(bits[s.at(s.row, w)]);
    cells = warp_sum(cells);
    if (lane() == 0) add(totals + s.series, cells);
}
