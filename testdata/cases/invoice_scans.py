"""Straighten scanned invoices and measure the ink in each of their fields."""
import gc
import time

import numpy as np
from PIL import Image

INVOICES = 100


class Field:
    def __init__(self, layout, rows):
        self.layout, self.rows = layout, rows

    def ink(self):
        return float(self.layout.density[self.rows].mean())


class Layout:
    def __init__(self, n):
        self.density = np.full((600, 480), n % 7, dtype=np.float32)
        self.fields = [Field(self, slice(top, top + 20)) for top in (0, 200, 400)]


class Scanner:
    def __init__(self):
        self.undo = []

    def straighten(self, page):
        upright = page.transpose(Image.Transpose.ROTATE_90)
        self.undo.append(upright)
        return upright.size


def main():
    gc.set_threshold(50_000, 20, 20)
    scanner = Scanner()
    page = Image.new("RGB", (740, 520), "white")
    ink = 0.0
    print(f"reading {INVOICES} invoices")
    for n in range(INVOICES):
        scanner.straighten(page)
        ink += sum(field.ink() for field in Layout(n).fields)
        time.sleep(0.085)
    print(f"total ink {ink:.0f}")


if __name__ == "__main__":
    main()
