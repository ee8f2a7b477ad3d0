"""Keeps small strings, while the re module looks up a method by name at each finditer."""
import re
import time

PATTERN = re.compile("a")
kept = []
for number in range(1_200_000):
    for _ in PATTERN.finditer("a"):
        pass
    kept.append(f"x{number}")
    if number % 2000 == 0:
        time.sleep(0.007)
