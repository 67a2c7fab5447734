// A batch's samples, before they become plots: cut out into rows, added up, and rounded to float32.

// The sample of a matrix that falls to a thread, when each warp takes 32 adjacent ones.
struct Sample {
    int series, column;
    bool exists;
    i64 place;

    __device__ Sample(int count, int columns) {
        const u32 warps = words_for(columns);
        series = warp_in_grid() / warps;
        column = 32 * (warp_in_grid() % warps) + lane();
        exists = series < count && column < columns;
        place = (i64)series * columns + column;
    }
};

// Fills each row with its series, over and over. Both flags start as false.
extern "C" __global__ void __launch_bounds__(THREADS)
extend(int count, int columns, const double* __restrict__ samples, const i64* starts, const i64* lengths,
       double* __restrict__ rows, bool* varies, bool* unusable) {
    const Sample s(count, columns);
    if (!s.exists) return;
    const double* series = samples + starts[s.series];
    const double value = series[(u32)s.column % (u32)lengths[s.series]];
    const bool usable = fabs(value) <= MAX_MAGNITUDE;
    rows[s.place] = usable ? value : 0;
    if (!usable) unusable[s.series] = true;
    if (value != series[0]) varies[s.series] = true;
}

// Adds each row strictly from left to right, which CuPy's own sums do not. A thread adds one row, and each cache
// line that it fetches serves its next 16 terms.
extern "C" __global__ void __launch_bounds__(THREADS)
ordered_sums(int count, int columns, const double* __restrict__ rows, const i64* term_counts, double* __restrict__ sums) {
    const i64 row = thread_in_grid();
    if (row >= count) return;
    const double* terms = rows + row * columns;
    const int end = term_counts[row];
    double sum = terms[0];
#pragma unroll 16
    for (int i = 1; i < end; i++) sum += terms[i];
    sums[row] = sum;
}

// The samples for plot.cu's first pass: float32, in units of eps, and measured from the series' first sample.
extern "C" __global__ void __launch_bounds__(THREADS)
rescale(int count, int columns, const double* __restrict__ samples, const double* eps, float* __restrict__ scaled) {
    const Sample s(count, columns);
    if (s.exists) scaled[s.place] = (samples[s.place] - samples[s.place - s.column]) / eps[s.series];
}
