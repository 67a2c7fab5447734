// Eyes: the white components of R, by a union-find over white runs, in three passes.
//
// In each pass a thread takes the white runs of one row, and a block is WARPS strips. The runs of a batch are
// numbered in reading order, and those of row i of series b start at firsts[b * width + i].
//
// The main diagonal is black, so only runs right of it are nodes, and each stands for its mirror image too. On the
// torus, cell (0, j) touches (n - 1, j), which is the mirror image of (j, n - 1). So a link is 2 * node + flip,
// where flip says that it leads to the node's mirror image. A component is two eyes, unless it reaches its own
// mirror image, which makes it one eye of twice the size.
//
// Threads need no order. A root is linked only by compare-and-swap, and only to a lower node, so no cycle forms.
// Any other link is only ever lowered, atomically, to an ancestor, so a stale read is still a true one.

constexpr u32 SYMMETRIC = 1u << 31;  // marks a root's count of cells, which is below n * n / 2 <= 2^31

// Follows a link to its root, and shortens the path on the way.
__device__ inline u32 find_root(u32* links, u32 link) {
    const volatile u32* latest = links;
    for (u32 up = latest[link / 2]; up / 2 != link / 2;) {
        const u32 above = latest[up / 2];
        if (above / 2 != up / 2) atomicMin(links + link / 2, above ^ (up & 1));
        link = up ^ (link & 1);
        up = above;
    }
    return link;
}

// A join that finds the component already holding its own mirror image flags one of its nodes as `twisted`.
__device__ inline void join(u32* links, bool* twisted, u32 a, u32 b) {
    while (true) {
        a = find_root(links, a);
        b = find_root(links, b);
        if (a / 2 == b / 2) {
            if (a != b) twisted[a / 2] = true;
            return;
        }
        const u32 high = max(a, b), root = high & ~1u;
        if (atomicCAS(links + high / 2, root, min(a, b) ^ (high & 1)) == root) return;
    }
}

// Numbers the white runs of a row that is fed to it word by word.
struct Nodes {
    u32 next, word = 0, fresh = 0;

    __device__ explicit Nodes(i64 first) : next((u32)first) {}

    __device__ void feed(u32 white) {
        next += __popc(fresh);
        fresh = starts(white, word);
        word = white;
    }

    // A link to the run that holds this bit of the latest word.
    __device__ u32 link(int bit) const { return 2 * (next + __popc(fresh & low_bits(bit + 1)) - 1); }
};

// Pass 1 joins each run to those that it touches in the row above, and across the seam. Nodes start as roots.
extern "C" __global__ void __launch_bounds__(THREADS)
join_eyes(const i64* sizes, int count, int width, const u32* __restrict__ bits, const i64* firsts, int circular,
          u32* links, bool* twisted) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.row == 0 || s.row >= s.n) return;
    firsts += (i64)s.series * width;

    Nodes above(firsts[s.row - 1]), own(firsts[s.row]);
    for (int w = s.strip; w < s.words; w++) {
        const u32 touched = above.word & own.word;
        above.feed(s.white(bits, s.row - 1, w));
        own.feed(s.white(bits, s.row, w));
        for (u32 contacts = starts(above.word & own.word, touched); contacts;) {
            const int bit = pop_lowest(contacts);
            join(links, twisted, above.link(bit), own.link(bit));
        }
    }

    // With j as this row, the seam joins (0, j) to the mirror image of (j, n - 1), which is in the row's last run.
    if (!circular || !(own.word >> (s.n - 1) % 32 & 1)) return;
    Nodes top(firsts[0]);
    for (int w = 0; w <= s.strip; w++) top.feed(s.white(bits, 0, w));
    if (top.word >> lane() & 1) join(links, twisted, top.link(lane()), own.link(31) ^ 1);
}

// Pass 2 adds each run's cells to its root, marks the symmetric components, and counts each series' eyes.
extern "C" __global__ void __launch_bounds__(THREADS)
size_eyes(const i64* sizes, int count, int width, const u32* __restrict__ bits, const i64* firsts,
          u32* links, const bool* twisted, u32* cells, i64* eye_counts) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.row >= s.n) return;

    u32 node = (u32)firsts[(i64)s.series * width + s.row];
    int eyes = 0;
    const auto found = [&](int start, int end) {
        const u32 root = find_root(links, 2 * node) / 2;
        atomicAdd(cells + root, (u32)(end - start));
        if (twisted[node] && !(atomicOr(cells + root, SYMMETRIC) & SYMMETRIC)) eyes--;
        if (root == node++) eyes += 2;
    };
    Runs runs;
    for (int w = s.strip; w < s.words; w++) runs.feed(s.white(bits, s.row, w), w, found);
    runs.feed(0, s.words, found);
    if (eyes) add(eye_counts + s.series, eyes);
}

// Pass 3 writes the sizes out. cursors[b] starts at the place of series b's first eye.
extern "C" __global__ void __launch_bounds__(THREADS)
list_eyes(const i64* sizes, int count, int width, const i64* firsts, const u32* __restrict__ cells, i64* cursors,
          i64* eye_sizes) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.row >= s.n) return;
    firsts += (i64)s.series * width;
    for (i64 node = firsts[s.row], end = firsts[s.row + 1]; node < end; node++) {
        const i64 size = cells[node] & ~SYMMETRIC;
        if (cells[node] & SYMMETRIC) {
            eye_sizes[add(cursors + s.series, 1)] = 2 * size;
        } else if (size) {
            const i64 place = add(cursors + s.series, 2);
            eye_sizes[place] = eye_sizes[place + 1] = size;
        }
    }
}
