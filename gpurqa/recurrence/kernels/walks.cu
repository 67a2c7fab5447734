// Closed walks of three steps, as the steps from each node's count to the next. Their running sum is the diagonal
// of A^3.
//
// Node i has y'Ay walks, where y is row i. Let x be the row before, and split A into U + D + U', where D is the
// tiles on the diagonal and U those right of them. Then y'Ay - x'Ax = 2(y - x)'Uy + 2(y - x)'U'x + (y - x)'D(x + y).
// That is a sum over the columns k in which x and y differ, which by symmetry are the places i where a run of row
// k starts or ends. Row k's words left of its diagonal tile meet x, those right of it meet y, and that tile meets
// both. Going by k spreads the first row, which differs from nothing everywhere, over all threads.
//
// A thread takes one row k and one slice of its words, and adds a term at each edge of that row. Neighbouring rows
// have their edges close together, so a warp's reads nearly coalesce. A block is WARPS slices of strips.

__device__ inline int shared_ones(Row<const u32> a, Row<const u32> b, int first, int end) {
    a = a.from(first);
    b = b.from(first);
    int ones = 0, left = end - first;
#pragma unroll 1
    for (; left >= 4; left -= 4, a = a.from(4), b = b.from(4)) {
#pragma unroll
        for (int w = 0; w < 4; w++) ones += __popc(a[w] & b[w]);
    }
#pragma unroll
    for (int w = 0; w < 3; w++) {
        if (w < left) ones += __popc(a[w] & b[w]);
    }
    return ones;
}

extern "C" __global__ void __launch_bounds__(THREADS)
walks(const i64* sizes, int count, int width, const u32* __restrict__ bits, int slices, i64* walk_steps) {
    const Strip s(warp_in_grid() / slices, sizes, count, width);
    const int slice = warp_in_grid() % slices;
    const int first = s.words * slice / slices, end = s.words * (slice + 1) / slices;
    if (s.row >= s.n) return;
    const auto own = s.row_of(bits, s.row);
    const u32 on_diagonal = first <= s.strip && s.strip < end ? own[s.strip] : 0;
    i64* steps = s.tallies(walk_steps);

    int w = -1;
    u32 word = 0, edges = 0;
    while (true) {
        // Each thread finds its next edge, in whichever word, so that the warp runs the costly loops together.
        while (!edges && ++w < s.words) {
            const u32 previous = word;
            word = own[w];
            edges = word ^ preceding(word, previous);
        }
        if (!edges) return;
        const int bit = pop_lowest(edges), i = 32 * w + bit;
        if (i == s.n) return;

        const auto y = s.row_of(bits, i);
        int step = 2 * shared_ones(own, y, max(first, s.strip + 1), end) + __popc(on_diagonal & y[s.strip]);
        if (i > 0) {
            const auto x = s.row_of(bits, i - 1);
            step += 2 * shared_ones(own, x, first, min(end, s.strip)) + __popc(on_diagonal & x[s.strip]);
        }
        if (step) add(steps + i, word >> bit & 1 ? step : -step);
    }
}
