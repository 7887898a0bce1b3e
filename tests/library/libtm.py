"""Just enough of libtm, through ctypes, to hold it against NumPy."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int64, c_uint32, c_uint64, c_void_p, sizeof

import numpy as np
from project import BUILD

TYPE_NAMES = {"float8_e4m3fn": "e4m3", "bfloat16": "bf16"}


class LibraryError(Exception):
    pass


class ArrayDesc(ctypes.Structure):
    _fields_ = (
        *((name, c_uint32) for name in ("size", "type", "rank", "space")),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("format", c_char_p),
    )


class ArrayInfo(ctypes.Structure):
    _fields_ = (*((name, c_uint32) for name in ("size", "type", "rank", "plane_count")), ("shape", c_int64 * 8))


class Device:
    """An open device and a stream. `device.view_pad(...)` calls tm_view_pad."""

    def __init__(self, selector=None):
        self.library = ctypes.CDLL(str(BUILD / "lib/libtm.so"))
        self.library.tm_last_error.restype = c_char_p
        self.context = self.make("context_open", None, selector)
        self.stream = self.make("stream_create", self.context, None)

    def __getattr__(self, name):
        def call(*arguments):
            if getattr(self.library, f"tm_{name}")(*arguments):
                raise LibraryError(self.library.tm_last_error().decode())

        return call

    def make(self, name, *arguments):
        handle = c_void_p()
        getattr(self, name)(*arguments, byref(handle))
        return handle

    def destroy(self, array):
        self.library.tm_array_destroy(array)

    def describe(self, array):
        info = ArrayInfo(sizeof(ArrayInfo))
        self.array_describe(array, byref(info))
        return info

    def type_of(self, dtype):
        name, found = TYPE_NAMES.get(dtype.name, f"{dtype.kind}{8 * dtype.itemsize}"), c_uint32()
        self.type_find(name.encode(), byref(found))
        return found

    def upload(self, values):
        values = np.asarray(values, order="C")
        kind = self.type_of(values.dtype)
        desc = ArrayDesc(sizeof(ArrayDesc), kind, values.ndim, 0, (c_int64 * values.ndim)(*values.shape))
        array = self.make("array_create", self.context, byref(desc))
        self.array_write(self.stream, array, kind, c_void_p(values.ctypes.data), c_uint64(values.nbytes))
        return array

    def download(self, array, dtype=np.float32):
        info = self.describe(array)
        values = np.empty(info.shape[: info.rank], dtype)
        kind = self.type_of(values.dtype)
        self.array_read(self.stream, array, kind, c_void_p(values.ctypes.data), c_uint64(values.nbytes))
        return values
