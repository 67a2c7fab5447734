// The plot as booleans, for those who want to see it. `cells` starts as zeros.
//
// A thread writes one column, which by symmetry is its row of bits, so a warp writes 32 adjacent bytes at a time.
// A block is WARPS strips.

extern "C" __global__ void __launch_bounds__(THREADS)
unpack(const i64* sizes, int count, int width, const u32* __restrict__ bits, bool* __restrict__ cells) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.row >= s.n) return;
    bool* column = cells + (i64)s.series * width * width + s.row;
    const auto row = s.row_of(bits, s.row);
    for (int w = 0; w < s.words; w++) {
        for (u32 word = row[w]; word;) column[(i64)(32 * w + pop_lowest(word)) * width] = true;
    }
}
