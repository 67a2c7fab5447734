// Eyes: the white components of R, by a union-find over white runs, in three passes.
//
// In the first two a thread takes the white runs of one row, and a block is WARPS strips. census.cu has numbered
// the runs: those of row i of series b start at series_firsts[b] + row_firsts[b * width + i].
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
// Left to aim for the most blocks on a multiprocessor, the compiler would spill registers.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
join_eyes(const i64* sizes, int count, int width, const u32* __restrict__ bits, const i64* series_firsts,
          const u32* row_firsts, u32* links, bool* twisted, int circular) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.row == 0 || s.row >= s.n) return;
    const auto nodes_of = [&](int i) { return Nodes(series_firsts[s.series] + row_firsts[(i64)s.series * width + i]); };

    Whites cells_above(s, bits, s.row - 1, s.strip), cells(s, bits, s.row, s.strip);
    Nodes above = nodes_of(s.row - 1), own = nodes_of(s.row);
    for (int w = s.strip; w < s.words; w++) {
        const u32 touched = above.word & own.word;
        above.feed(cells_above.next());
        own.feed(cells.next());
        for (u32 contacts = starts(above.word & own.word, touched); contacts;) {
            const int bit = pop_lowest(contacts);
            join(links, twisted, above.link(bit), own.link(bit));
        }
    }

    // With j as this row, the seam joins (0, j) to the mirror image of (j, n - 1), which is in the row's last run.
    if (!circular || !(own.word >> (s.n - 1) % 32 & 1)) return;
    Whites top_cells(s, bits, 0, 0);
    Nodes top = nodes_of(0);
    for (int w = 0; w <= s.strip; w++) top.feed(top_cells.next());
    if (top.word >> lane() & 1) join(links, twisted, top.link(lane()), own.link(31) ^ 1);
}

// Pass 2 adds each run's cells to its root, marks the symmetric components, and lists each series' roots in its own
// range of `roots`.
extern "C" __global__ void __launch_bounds__(THREADS)
size_eyes(const i64* sizes, int count, int width, const u32* __restrict__ bits, const i64* series_firsts,
          const u32* row_firsts, u32* links, const bool* twisted, u32* cells, u32* roots, i64* root_counts) {
    const Strip s(warp_in_grid(), sizes, count, width);
    if (s.row >= s.n) return;

    const u32 first = series_firsts[s.series];
    u32 node = first + row_firsts[(i64)s.series * width + s.row];
    const auto found = [&](int start, int end) {
        const u32 root = find_root(links, 2 * node) / 2;
        atomicAdd(cells + root, (u32)(end - start));
        if (twisted[node]) atomicOr(cells + root, SYMMETRIC);
        if (root == node) roots[first + add(root_counts + s.series, 1)] = node;
        node++;
    };
    Whites whites(s, bits, s.row, s.strip);
    Runs runs;
    for (int w = s.strip; w < s.words; w++) runs.feed(whites.next(), w, found);
    runs.feed(0, s.words, found);
}

// One series' eyes, for all of a warp to go through together.
struct Eyes {
    const u32 *roots, *cells;
    int root_count;

    // Adds up value(size) over the eyes.
    template <class Value>
    __device__ auto sum(Value value) const {
        decltype(value(0)) total = 0;
        for (int i = lane(); i < root_count; i += 32) {
            const u32 marked = cells[roots[i]], half = marked & ~SYMMETRIC;
            total += marked & SYMMETRIC ? value(2 * half) : 2 * value(half);
        }
        return warp_sum(total);
    }

    // The size of the eye that has `rank` others before it, by bisection. It is known to be at most `high`.
    __device__ u32 size_at(i64 rank, u32 high) const {
        for (u32 low = 1; low < high;) {
            const u32 middle = low + (high - low) / 2;
            if (sum([=](u32 size) { return (u32)(size <= middle); }) > rank) high = middle;
            else low = middle + 1;
        }
        return high;
    }
};

// Pass 3 counts the eyes and their cells, and finds the two in the middle by size. A warp takes one series.
extern "C" __global__ void __launch_bounds__(THREADS)
add_up_eyes(int count, const i64* series_firsts, const i64* root_counts, const u32* roots, const u32* cells,
            Sums* sums) {
    const u32 series = warp_in_grid();
    if (series >= count || !root_counts[series]) return;
    const Eyes eyes{roots + series_firsts[series], cells, (int)root_counts[series]};
    const i64 number = eyes.sum([](u32) { return 1u; });  // at most n * n / 2 <= 2^31
    const i64 total = eyes.sum([](u32 size) { return (i64)size; });
    // At least half of the eyes are as large as the upper middle one, so it is at most twice the mean.
    const u32 upper = eyes.size_at(number / 2, min(total, 2 * total / number));
    const u32 lower = eyes.size_at((number - 1) / 2, upper);
    if (lane() == 0) {
        sums[series].eyes = number;
        sums[series].eye_cells = total;
        sums[series].middle_eye_cells = (i64)lower + upper;
    }
}
