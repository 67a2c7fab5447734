// Closed walks of three steps, as differences between successive nodes. A prefix sum makes them the diagonal of A^3.
//
// Node i has y'Ay walks, where y is row i. With x the row before, y'Ay - x'Ax = (y - x)'A(y + x): a sum over the
// columns k in which the two rows differ, of +-(row k).(x + y). By symmetry those are the places i where a run of
// row k starts or ends. Going by k spreads the first row, which differs from nothing everywhere, over all threads.
//
// A thread takes one row k and one slice of its words, and adds a term at each edge of that row. Neighbouring rows
// have their edges close together, so a warp's reads nearly coalesce. A block is WARPS slices of strips.

extern "C" __global__ void __launch_bounds__(THREADS)
walks(const i64* sizes, int count, int width, const u32* __restrict__ bits, int slices, i64* differences) {
    const Strip s(warp_in_grid() / slices, sizes, count, width);
    const int slice = warp_in_grid() % slices;
    const int first = s.words * slice / slices, end = s.words * (slice + 1) / slices;
    if (s.row >= s.n) return;

    int w = -1;
    u32 word = 0, edges = 0;
    while (true) {
        // Each thread finds its next edge, in whichever word, so that the warp runs the costly loop together.
        while (!edges && w < s.words) {
            const u32 previous = word;
            word = ++w < s.words ? bits[s.at(s.row, w)] : 0;
            edges = word ^ preceding(word, previous);
        }
        if (!edges) return;
        const int bit = pop_lowest(edges), i = 32 * w + bit;
        if (i == width) return;  // an edge at n brings the sum back to 0 for the padding, if there is any

        const int before = max(i - 1, 0), after = min(i, s.n - 1);
        int common = 0;
#pragma unroll 4
        for (int v = first; v < end; v++) {
            const u32* column = bits + s.at(0, v);
            common += __popc(column[s.row] & column[before]) + __popc(column[s.row] & column[after]);
        }
        if (before == after) common /= 2;  // at the border one of the two rows is absent
        if (common) add(differences + (i64)s.series * width + i, word >> bit & 1 ? common : -common);
    }
}
