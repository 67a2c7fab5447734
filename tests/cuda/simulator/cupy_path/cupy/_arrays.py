"""Arrays that hold NumPy's, and refuse what CuPy's refuse."""

import operator
import weakref
from pathlib import Path

import numpy as np

from cupy import cuda

_lines = Path(__file__).with_name("signatures.txt").read_text().splitlines()
SIGNATURES = {name: rest for name, *rest in map(str.split, _lines) if name != "#"}

_FROM_HOST = {"array", "asarray", "asanyarray"}
_HOST_PARAMETERS = {"indices", "repeats", "shape", "pad_width"}
_SIZES = {"shape", "newshape", "axis", "reps", "num"}
_ARRAYS = {"a", "x", "x1", "x2", "v", "ar", "array", "condition", "weights"}
_ATOMIC_TYPES = {"add": "ilIQLqefd", "maximum": "ilIQLqfd", "minimum": "ilIQLqfd", "bitwise_or": "ilIQLq"}
_owners = set()


class ndarray:
    __array_priority__ = 100
    __hash__ = None

    def __init__(self, data):
        if data.dtype.kind not in "biufc":
            raise ValueError(f"Unsupported dtype {data.dtype}")
        self._data, self.device = data, cuda.Device()
        owner = data if data.base is None else data.base
        if id(owner) not in _owners:
            cuda.pool.take(owner.nbytes)
            _owners.add(id(owner))
            weakref.finalize(owner, _free, id(owner), owner.nbytes)

    def __getattr__(self, name):
        if name in ("shape", "dtype", "ndim", "size", "nbytes", "itemsize", "strides", "flags"):
            return getattr(self._data, name)
        if name == "T":
            return wrap(self._data.T)
        if f".{name}" not in SIGNATURES:
            raise AttributeError(f"'cupy.ndarray' object has no attribute {name!r}")
        return function(f".{name}", getattr(unwrap(self), name))

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_ufunc__(self, ufunc, method, *inputs, **keywords):
        return getattr(Ufunc(ufunc), method)(*inputs, **keywords)

    def get(self):
        return self._data.copy(order="C")

    def __len__(self):
        return len(self._data)

    def __iter__(self):
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key):
        return wrap(unwrap(self)[_index(key)])

    def __setitem__(self, key, value):
        if isinstance(value, list | tuple):
            raise ValueError("a sequence cannot be assigned to a CuPy array")
        unwrap(self)[_index(key)] = unwrap(value)

    def __repr__(self):
        return repr(self._data)


class Ufunc:
    def __init__(self, ufunc):
        self._ufunc = ufunc

    def __call__(self, *operands, out=None, dtype=None, casting="same_kind"):
        if any(isinstance(operand, list | tuple) for operand in operands):
            raise TypeError("Unsupported type <class 'list'>")
        more = {} if out is None else {"out": unwrap(out)}
        with np.errstate(all="ignore"):
            return wrap(self._ufunc(*unwrap(operands), dtype=dtype, casting=casting, **more))

    def at(self, a, indices, b):
        if a.dtype.char not in _ATOMIC_TYPES.get(self._ufunc.__name__, ""):
            raise TypeError(f"cupy.{self._ufunc.__name__}.at does not support {a.dtype}")
        self._ufunc.at(unwrap(a), _index(indices), unwrap(b))

    def reduceat(self, array, indices, axis=0, dtype=None):
        if self._ufunc is not np.add:
            raise NotImplementedError(f"`{self._ufunc.__name__}.reduceat` is not supported yet")
        return wrap(np.add.reduceat(unwrap(array), unwrap(indices, host=True), axis, dtype))


def unwrap(value, host=False):
    """Return the NumPy arrays within an argument. Bare ones are refused, unless `host`."""
    if isinstance(value, ndarray):
        if value.device.id != cuda.current.device:
            raise ValueError("The device where the array resides is different from the current device")
        return value._data
    if isinstance(value, np.ndarray) and not host:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    if type(value) in (list, tuple):
        return type(value)(unwrap(item, host) for item in value)
    return value


def wrap(result):
    """Return a result as CuPy would: even a single number stays on the device."""
    if isinstance(result, np.ndarray | np.generic):
        return ndarray(np.asarray(result))
    return type(result)(map(wrap, result)) if type(result) in (list, tuple) else result


def function(name, implementation):
    """Hold a NumPy function to the signature and the argument types of CuPy's."""
    parameters = SIGNATURES[name]
    variadic = "*" in parameters

    def checked(*arguments, **keywords):
        unknown = set(keywords) - set(parameters)
        if unknown or (len(arguments) > len(parameters) and not variadic):
            raise TypeError(f"CuPy's {name} takes only {parameters}")
        names = ["*"] * len(arguments) if variadic else parameters
        plain = [_argument(name, *pair) for pair in zip(names, arguments, strict=False)]
        with np.errstate(all="ignore"):
            result = implementation(*plain, **{k: _argument(name, k, v) for k, v in keywords.items()})
        if name in _FROM_HOST and not isinstance(arguments[0], ndarray):
            result = result.copy(order="K")
        if name.startswith("empty"):
            result.reshape(-1, order="A").view(np.uint8)[:] = 0xA5
        if name in ("count_nonzero", "array_equal", "allclose"):
            result = np.asarray(result)
        return result if name in ("shape", "ndim", "size") else wrap(result)

    return checked


def _argument(name, parameter, value):
    if parameter in _SIZES and any(
        isinstance(v, ndarray) for v in (value if type(value) is tuple else [value])
    ):
        raise TypeError("'ndarray' object cannot be interpreted as an integer")
    if name in _FROM_HOST:
        return value._data if isinstance(value, ndarray) else unwrap(value, host=True)
    if parameter in _ARRAYS and isinstance(value, list | tuple):
        raise TypeError(f"CuPy's {name} needs an array as {parameter}, not a {type(value).__name__}")
    return unwrap(value, host=parameter in _HOST_PARAMETERS)


def _index(key):
    parts = unwrap(key if isinstance(key, tuple) else (key,), host=True)
    parts = tuple(_bounds(part) if isinstance(part, slice) else part for part in parts)
    indices = [np.asarray(part) for part in parts if isinstance(part, np.ndarray | list)]
    if any(index.dtype.kind not in "biu" and index.size for index in indices):
        raise IndexError("arrays used as indices must be of integer or boolean type")
    return parts if any(part is Ellipsis for part in parts) else (*parts, ...)


def _bounds(part):
    """CuPy takes an array of one number as the end of a slice."""
    return slice(*(end if end is None else int(end) for end in (part.start, part.stop, part.step)))


def _free(owner, size):
    _owners.discard(owner)
    cuda.pool.give_back(size)


def _operator(name, reflected=False):
    def apply(*operands):
        if any(isinstance(operand, list | tuple) for operand in operands):
            raise TypeError("Unsupported type <class 'list'>")
        with np.errstate(all="ignore"):
            return wrap(getattr(operator, name)(*unwrap(operands[::-1] if reflected else operands)))

    return apply


def _conversion(kind):
    def convert(self):
        if self.ndim and kind is not bool:
            raise TypeError("only 0-dimensional arrays can be converted to Python scalars")
        return kind(self._data)

    return convert


for _name in "add sub mul truediv floordiv mod pow matmul lshift rshift and or xor".split():  # noqa: SIM905
    setattr(ndarray, f"__{_name}__", _operator(f"__{_name}__"))
    setattr(ndarray, f"__i{_name}__", _operator(f"__i{_name}__"))
    setattr(ndarray, f"__r{_name}__", _operator(f"__{_name}__", reflected=True))
for _name in "lt", "le", "eq", "ne", "gt", "ge", "neg", "pos", "abs", "invert":
    setattr(ndarray, f"__{_name}__", _operator(_name))
for _kind in bool, int, float:
    setattr(ndarray, f"__{_kind.__name__}__", _conversion(_kind))
