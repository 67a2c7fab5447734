// Counts runs before any work is spent on them: the black runs of each series' R, which decide whether it is
// refused, and the white runs of each row right of the diagonal, which are the nodes of eyes.cu.
//
// A thread counts one row, and a warp adds its strip's black runs to the series. A block is WARPS strips.

extern "C" __global__ void __launch_bounds__(THREADS)
census(const i64* sizes, int count, int width, const u32* __restrict__ bits, i64* black_runs, i64* white_runs) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.idle()) return;
    int blacks = 0, whites = 0;
    u32 last_black = 0, last_white = 0;
#pragma unroll 4
    for (int w = 0; w < s.words; w++) {
        const u32 black = bits[s.at(s.row, w)], white = s.white(bits, s.row, w);
        blacks += __popc(starts(black, last_black));
        whites += __popc(starts(white, last_white));
        last_black = black;
        last_white = white;
    }
    if (s.row < s.n) white_runs[(i64)s.series * width + s.row] = whites;
    blacks = warp_sum(blacks);
    if (lane() == 0) add(black_runs + s.series, blacks);
}
