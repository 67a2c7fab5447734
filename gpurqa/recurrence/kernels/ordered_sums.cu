// The sum of each row of a matrix, added strictly from left to right, which CuPy's own sums are not.
//
// A thread adds one row, and a block is THREADS rows. Each cache line that a thread fetches serves its next 16 terms.

extern "C" __global__ void __launch_bounds__(THREADS)
ordered_sums(const double* __restrict__ rows, int count, int length, double* __restrict__ sums) {
    const i64 row = thread_in_grid();
    if (row >= count) return;
    const double* terms = rows + row * length;
    double sum = terms[0];
#pragma unroll 16
    for (int i = 1; i < length; i++) sum += terms[i];
    sums[row] = sum;
}
