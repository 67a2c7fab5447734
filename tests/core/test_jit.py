"""Compiled code that comes from the cache works as freshly compiled code does."""

import subprocess
import sys

MODULE = """
import numpy as np
from gpurqa._core.jit import jit

@jit
def squares(count):
    return np.arange(count) ** 2

@jit
def last(count):
    return squares(count)[-1]
"""
SCRIPTS = [
    "assert squares(4).tolist() == [0, 1, 4, 9] and squares.stats.cache_misses",
    "assert squares(3).tolist() == [0, 1, 4] and squares.stats.cache_hits; assert last(5) == 16",
    "assert last(6) == 25 and not squares.signatures and 'scipy.linalg' not in sys.modules",
]


def test_a_new_caller_takes_in_a_cached_function_and_is_then_cached_whole(tmp_path):
    (tmp_path / "compiled.py").write_text(MODULE)
    for script in SCRIPTS:
        start = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); from compiled import *; "
        subprocess.run([sys.executable, "-c", start + script], check=True)
