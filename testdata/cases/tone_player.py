"""Synthesise a scale and write it to the sound device through the C library."""
import ctypes
import os
import time

import numpy as np

NOTES = 340
libc = ctypes.CDLL(None)
libc.write.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t]


def synthesise(note):
    return np.full((96_000, 2), note % 12 / 12, dtype=np.float32)


def submit(device, samples):
    # The driver reads the samples in place.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(samples))
    return libc.write(device, samples.ctypes.data, samples.nbytes)


def main():
    device = os.open(os.devnull, os.O_WRONLY)
    written = 0
    print(f"playing {NOTES} notes")
    for note in range(NOTES):
        written += submit(device, synthesise(note))
        time.sleep(0.025)
    print(f"{written} bytes played")
    os.close(device)


if __name__ == "__main__":
    main()
