"""Read pages and keep the title of each. That frees 146 MiB, in holes that no later page fits."""

import time

titles = []
for _ in range(50):
    pages = [bytearray(b"p") * 102_400 for _ in range(31)]
    for page in pages:
        del page[600:]
    titles.extend(pages)
    time.sleep(0.1)
