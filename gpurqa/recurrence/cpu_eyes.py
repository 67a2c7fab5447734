"""The `cpu` back end's eyes: a union-find over the white runs of a plot's bits.

The main diagonal is black, so no eye crosses it. Regions are found in the upper triangle alone, and each is
then given a mirror image. On the torus, the top of the triangle borders the mirror image of its right side.

In `forest`, a root holds minus its region's size, and any other node holds its parent.
"""

from gpurqa._core.jit import inner
from gpurqa.recurrence.cpu_lines import append_ones, shifted
from gpurqa.recurrence.cpu_plot import row_stride
from gpurqa.recurrence.simd import Pointer, pointer

SCRATCH_ROWS = 6
"""`find_eyes` needs this many times n + 8 words of scratch."""


@inner
def find_eyes(bits: Pointer, n: int, circular: bool, scratch: Pointer, forest: Pointer) -> int:
    """Fill the start of `forest` with the sizes of the eyes of R, and return their number.

    `forest` needs two nodes for each white run in the upper triangle.
    """
    stride, room = row_stride(n), n + 8
    edges, edges_above = scratch, pointer(scratch, room)
    regions, regions_above = pointer(scratch, 2 * room), pointer(scratch, 3 * room)
    top, right = pointer(scratch, 4 * room), pointer(scratch, 5 * room)
    for i in range(n):
        top[i] = right[i] = -1
    edges_above[0] = edges_above[1] = n + 1
    nodes = 0
    for i in range(n - 1):
        count = _white_runs(pointer(bits, i * stride), i, n, edges)
        above = 0
        for run in range(0, count, 2):
            start, end = edges[run], edges[run + 1]
            while edges_above[above + 1] <= start:
                above += 2
            if edges_above[above] < end:
                region = _root(forest, regions_above[above])
                while edges_above[above + 2] < end:
                    above += 2
                    region = _join(forest, region, regions_above[above])
                forest[region] -= end - start
            else:
                region = nodes
                forest[region] = start - end
                nodes += 1
            regions[run] = region
        if count and edges[count - 1] == n:
            right[i] = regions[count - 2]
        for run in range(0, count if i == 0 else 0, 2):
            for j in range(edges[run], edges[run + 1]):
                top[j] = regions[run]
        edges[count] = edges[count + 1] = n + 1  # a run past the border ends both searches above
        edges, edges_above, regions, regions_above = edges_above, edges, regions_above, regions

    for node in range(nodes):
        forest[nodes + node] = forest[node] + (nodes if forest[node] >= 0 else 0)
    for j in range(n if circular else 0):
        if top[j] >= 0 and right[j] >= 0:
            _join(forest, top[j], nodes + right[j])
            _join(forest, nodes + top[j], right[j])
    eyes = 0
    for node in range(2 * nodes):
        if forest[node] < 0:
            forest[eyes] = -forest[node]
            eyes += 1
    return eyes


@inner
def _white_runs(row: Pointer, i: int, n: int, edges: Pointer) -> int:
    """Write the starts and ends of the white runs right of the diagonal, and return how many there are."""
    count = 0
    wanted = -2 << (i & 63)
    for word in range(i >> 6, (n >> 6) + 1):
        count = append_ones((row[word] ^ shifted(row[word], row[word - 1])) & wanted, word << 6, edges, count)
        wanted = -1
    # The last edge starts the white that runs to the border, unless it is the border.
    edges[count] = n
    return count - 1 if edges[count - 1] == n else count + 1


@inner
def _root(forest: Pointer, node: int) -> int:
    while forest[node] >= 0:
        node = forest[node]
    return node


@inner
def _join(forest: Pointer, a: int, b: int) -> int:
    """Hang the smaller region under the larger, which keeps trees shallow, and return the root."""
    a, b = _root(forest, a), _root(forest, b)
    if a != b:
        if forest[a] > forest[b]:
            a, b = b, a
        forest[a] += forest[b]
        forest[b] = a
    return a
