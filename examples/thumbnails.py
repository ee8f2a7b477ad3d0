"""Make a thumbnail of each uploaded photo. Something keeps the photos: whymem says what."""

import time
from typing import List

UPLOADS = 150
PHOTO_BYTES = 2_000_000


class Gallery:
    def __init__(self) -> None:
        self.recent: List[bytes] = []

    def add(self, photo: bytes) -> bytes:
        self.recent.append(photo)
        return photo[::1000]


def download(number: int) -> bytes:
    time.sleep(0.03)
    return bytes([number % 256]) * PHOTO_BYTES


def main() -> None:
    gallery = Gallery()
    thumbnails = [gallery.add(download(number)) for number in range(UPLOADS)]
    print(f"made {len(thumbnails)} thumbnails")


if __name__ == "__main__":
    main()
