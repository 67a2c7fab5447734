"""Grey that is stored as colour. This is a module of its own, since only colour files need Numba."""

from gpurqa._core.arrays import Bytes
from gpurqa._core.jit import jit


@jit
def copy_if_grey(rgb: Bytes, grey: Bytes) -> bool:
    """Copy one channel, and stop at the first row that has any colour."""
    for y in range(grey.shape[0]):
        row, colour = rgb[y].reshape(-1), 0
        for x in range(grey.shape[1]):
            grey[y, x] = row[3 * x]
            colour |= (row[3 * x] ^ row[3 * x + 1]) | (row[3 * x] ^ row[3 * x + 2])
        if colour:
            return False
    return True
