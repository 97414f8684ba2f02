"""Fake device arrays, stored on the host, that raise when mixed with host arrays."""

import inspect
import operator
import re
import threading
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np


class OutOfMemoryError(MemoryError):
    pass


@dataclass
class Device:
    """A small device, so that small tests cover every branch. Tests may modify it."""

    multiprocessors: int = 2
    shared_bytes: int = 64 * 1024
    memory: int = 2**30
    thread_order: int = 0  # A seed; 0 runs blocks and threads in order.
    used: int = 0
    cached: int = 0  # bytes that CuPy's pool holds for reuse, and other allocators cannot use
    peak: int = 0
    major_version: int = 9
    device_count: int = 1
    current_id: int = 0
    uploaded: int = 0  # bytes
    downloaded: int = 0
    launches: int = 0
    synchronizations: int = 0  # waits of the host for the device, downloads included
    real_cupy: object = None  # If set, names and signatures are checked against it.

    def allocate_bytes(self, size):
        if self.used + size > self.memory:
            raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
        self.used += size
        self.peak = max(self.peak, self.used)

    def release_bytes(self, size):
        self.used -= size


device = Device()
_counted = weakref.WeakValueDictionary()


class Stream:
    """Asynchronous copies happen as late as CUDA allows: when the stream is synchronised."""

    _local = threading.local()

    def __init__(self, null=False, non_blocking=False, ptds=False):
        self._pending = []
        self._outer = []
        self.non_blocking = non_blocking

    def __enter__(self):
        self._outer.append(Stream.get_current())
        Stream._local.current = self
        return self

    def __exit__(self, *exception):
        Stream._local.current = self._outer.pop()

    @staticmethod
    def get_current():
        return getattr(Stream._local, "current", NULL_STREAM)

    def enqueue(self, copy, blocking):
        self._pending.append(copy)
        while blocking and self._pending:
            self._pending.pop(0)()

    def synchronize(self):
        device.synchronizations += 1
        self.enqueue(lambda: None, blocking=True)


NULL_STREAM = Stream.null = Stream(null=True)


def _check_same_layout(on_device, on_host):
    if (on_device.shape, on_device.dtype) != (on_host.shape, on_host.dtype):
        raise ValueError("The arrays of a transfer must have the same shape and dtype.")
    if not on_device.flags.c_contiguous or not on_host.flags.c_contiguous:
        raise RuntimeError("The arrays of a transfer must be contiguous.")


class ndarray:
    __module__ = "cupy"
    __hash__ = None

    def __init__(self, values):
        self._values = values
        self.device = SimpleNamespace(id=device.current_id)
        owner = values if values.base is None else values.base
        if id(owner) not in _counted:
            device.allocate_bytes(owner.nbytes)
            _counted[id(owner)] = owner
            weakref.finalize(owner, device.release_bytes, owner.nbytes)

    def get(self, stream=None, order="C", out=None, blocking=True):
        device.downloaded += self._values.nbytes
        device.synchronizations += blocking
        if out is None:
            return np.array(self._values, order=order)
        _check_same_layout(self._values, out)
        (stream or NULL_STREAM).enqueue(lambda: np.copyto(out, self._values), blocking)
        return out

    def set(self, arr, stream=None):
        device.uploaded += arr.nbytes
        _check_same_layout(self._values, arr)
        (stream or NULL_STREAM).enqueue(lambda: np.copyto(self._values, arr), stream is None)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Use .get().")

    def __array_ufunc__(self, ufunc, method, *operands, **options):
        if method != "__call__":
            return NotImplemented
        return get_function(ufunc.__name__)(*operands, **options)

    def __array_function__(self, called, types, operands, options):
        return get_function(called.__name__)(*operands, **options)

    @property
    def __cuda_array_interface__(self):
        return self._values.__array_interface__

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        real = getattr(device.real_cupy.ndarray, name) if device.real_cupy else None
        value = getattr(self._values, name)
        if name in ("item", "tolist"):
            return getattr(self.get(), name)
        return _wrap_function(value, real) if callable(value) else _wrap_value(value)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, key):
        return _wrap_value(self._values[_unwrap_value(key)])

    def __setitem__(self, key, value):
        self._values[_unwrap_value(key)] = _unwrap_value(value)

    def __bool__(self):
        return bool(self.get())

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __repr__(self):
        return f"device {self._values!r}"


def _define_operators():
    def define_operator(name, operation):
        setattr(ndarray, f"__{name}__", lambda *operands: _wrap_function(operation)(*operands))

    for name in ["lt", "le", "eq", "ne", "gt", "ge", "neg", "abs", "invert"]:
        define_operator(name, getattr(operator, name))
    arithmetic = ["add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"]
    for name in [*arithmetic, "and", "or", "xor", "lshift", "rshift"]:
        operation = getattr(operator, f"__{name}__")
        define_operator(name, operation)
        define_operator(f"r{name}", lambda right, left, operation=operation: operation(left, right))
        define_operator(f"i{name}", getattr(operator, f"__i{name}__"))


def get_function(name):
    """Return NumPy's function `name` wrapped for device arrays, if CuPy also has it."""
    real = getattr(device.real_cupy, name) if device.real_cupy else None
    value = getattr(np, name)
    return _wrap_function(value, real) if callable(value) and not isinstance(value, type) else value


def _wrap_function(call, real=None):
    def call_checked(*operands, **options):
        if real is not None:
            _check_call(real, operands, options)
        if options.get("kind") not in (None, "stable"):
            raise ValueError("CuPy's only kind of sort is 'stable'.")
        with np.errstate(all="ignore"):
            return _wrap_value(
                call(*_unwrap_value(operands), **{k: _unwrap_value(v) for k, v in options.items()})
            )

    return call_checked


def _check_call(real, operands, options):
    if inspect.isfunction(real):
        inspect.signature(real).bind(*operands, **options)
        return
    # A compiled method states its parameters only in its docstring, and a ufunc nowhere.
    known = "out dtype casting" if hasattr(real, "nin") else real.__doc__.splitlines()[0]
    if unknown := set(options) - set(re.findall(r"\w+", known)):
        raise TypeError(f"CuPy's {real.__name__} takes no {unknown}.")


def _unwrap_value(value):
    if isinstance(value, ndarray):
        return value._values
    if isinstance(value, np.ndarray):
        raise TypeError("Unsupported type <class 'numpy.ndarray'>: it is not on the device.")
    return type(value)(map(_unwrap_value, value)) if type(value) in (list, tuple) else value


def _wrap_value(value):
    if isinstance(value, np.ndarray | np.generic):  # CuPy has no scalars.
        return ndarray(np.asarray(value))
    return type(value)(map(_wrap_value, value)) if type(value) in (list, tuple) else value


_define_operators()
