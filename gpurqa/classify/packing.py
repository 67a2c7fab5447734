"""The column `probabilities`: each object's likeliest classes, as a short text that survives a CSV file.

A class takes three letters. They are the digits of `level * classes + class` in base 52, where the level
counts equal steps down in the logarithm of the probability. The predicted class comes first.
"""

from string import ascii_letters
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpurqa._core.arrays import Floats, Indices
from gpurqa._core.errors import GpurqaError
from gpurqa._core.jit import jit

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_CANDIDATES = 12
LEAST_RATIO = 1e-4
"""A class is left out if its likelihood is less than this share of the greatest."""
LOG_RANGE = 18.0
"""The levels reach down to a probability of exp(-LOG_RANGE)."""
LETTERS = 3
_ALPHABET = np.frombuffer(ascii_letters.encode(), np.uint8)
_BASE = len(_ALPHABET)
_CODES = _BASE**LETTERS


class Candidates(NamedTuple):
    """The classes that some objects may have, as the rows of a sparse matrix."""

    starts: NDArray[np.int64]
    """Where each object's entries start, and then where the last one's end."""
    classes: NDArray[np.int16]
    values: NDArray[np.float32]

    @property
    def owners(self) -> Indices:
        """The object of each entry."""
        return np.repeat(np.arange(len(self.starts) - 1), np.diff(self.starts))

    @classmethod
    def of(cls, matrix: "csr_array") -> Self:
        """Undo `matrix`."""
        return cls(
            matrix.indptr.astype(np.int64), matrix.indices.astype(np.int16), matrix.data.astype(np.float32)
        )

    def matrix(self, classes: int) -> "csr_array":
        """Give a row for each object, and a column for each class."""
        from scipy.sparse import csr_array

        return csr_array((self.values, self.classes, self.starts), (len(self.starts) - 1, classes))


def pack(probabilities: NDArray[np.floating], best: Indices, priors: Floats) -> pa.Array:
    """Give a text for each row of probabilities, which hold in a mix of `priors`."""
    step = _step(len(priors))
    ends, letters = _spell(np.ascontiguousarray(probabilities, np.float32), best, priors, step, _ALPHABET)
    return pa.StringArray.from_buffers(len(best), pa.py_buffer(ends), pa.py_buffer(letters))


def unpack(texts: pa.Array, classes: int) -> Candidates:
    """Undo `pack`. A null has no entries."""
    texts = texts.fill_null("").cast(pa.large_string())
    _, ends, letters = texts.buffers()
    starts = np.frombuffer(ends, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    digits = np.full(256, _CODES, np.int32)
    digits[_ALPHABET] = np.arange(_BASE)
    codes = _read(np.frombuffer(letters or b"", np.uint8)[starts[0] : starts[-1]], digits)
    starts = starts - starts[0]
    if (starts % LETTERS).any() or codes.max(initial=0) >= _CODES:
        raise GpurqaError("the column 'probabilities' is not as predict wrote it; run predict again")
    levels, numbers = np.divmod(np.arange(_CODES), classes)
    values = np.exp(-_step(classes) * levels).astype(np.float32)
    return Candidates(starts // LETTERS, numbers.astype(np.int16)[codes], values[codes])


def first_classes(texts: pa.Array, classes: int) -> Indices:
    """Give the class that was predicted for each object, or -1 for a null."""
    first = unpack(pc.utf8_slice_codeunits(texts, 0, LETTERS), classes)
    found = np.full(len(texts), -1)
    found[first.owners] = first.classes
    return found


def _step(classes: int) -> float:
    return float(LOG_RANGE / (_CODES // classes - 1))


@jit
def _spell(
    probabilities: NDArray[np.float32],
    best: Indices,
    priors: Floats,
    step: float,
    alphabet: NDArray[np.uint8],
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    objects, classes = probabilities.shape
    ends = np.zeros(objects + 1, np.int32)
    letters = np.empty(objects * MAX_CANDIDATES * LETTERS, np.uint8)
    likelihoods = np.empty(classes)
    end = 0
    for row in range(objects):
        for k in range(classes):
            likelihoods[k] = probabilities[row, k] / priors[k]
        least = LEAST_RATIO * likelihoods.max()
        chosen = best[row]
        for _ in range(MAX_CANDIDATES):
            level = round(min(-np.log(probabilities[row, chosen]), LOG_RANGE) / step)
            code = level * classes + chosen
            for place in range(LETTERS - 1, -1, -1):
                code, digit = divmod(code, _BASE)
                letters[end + place] = alphabet[digit]
            end += LETTERS
            likelihoods[chosen] = 0
            chosen = likelihoods.argmax()
            if likelihoods[chosen] < least:
                break
        ends[row + 1] = end
    return ends, letters[:end].copy()


@jit
def _read(letters: NDArray[np.uint8], digits: NDArray[np.int32]) -> NDArray[np.int32]:
    codes = np.zeros(len(letters) // LETTERS, np.int32)
    for entry in range(len(codes)):
        for place in range(LETTERS):
            codes[entry] = codes[entry] * _BASE + digits[letters[entry * LETTERS + place]]
    return codes
