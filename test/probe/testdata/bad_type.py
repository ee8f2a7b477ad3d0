"""Has an object whose tp_traverse is the named function of a library. With "grow", it also keeps 150 MB."""

import ctypes
import gc
import sys
import time

import pace

TP_TRAVERSE, HAVE_GC = 71, 1 << 14


class Slot(ctypes.Structure):
    _fields_ = [("number", ctypes.c_int), ("function", ctypes.c_void_p)]


class Spec(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("size", ctypes.c_int), ("item_size", ctypes.c_int),
                ("flags", ctypes.c_uint), ("slots", ctypes.POINTER(Slot))]


function = ctypes.cast(getattr(ctypes.CDLL(sys.argv[1]), sys.argv[2]), ctypes.c_void_p)
spec = Spec(b"library.Broken", object.__basicsize__, 0, HAVE_GC, (Slot * 2)((TP_TRAVERSE, function)))
ctypes.pythonapi.PyType_FromSpec.restype = ctypes.py_object
broken = ctypes.pythonapi.PyType_FromSpec(ctypes.byref(spec))()
kept = []
if sys.argv[3:] == ["grow"]:
    for _ in range(150):
        kept.append(b"x" * 1_000_000)
        time.sleep(0.02)
else:
    pace.ready()
gc.collect()
print("finished")
