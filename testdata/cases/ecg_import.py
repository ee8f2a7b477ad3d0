"""Import ECG recordings, and list those that fail validation at the end."""
import time

import numpy as np

RECORDINGS = 300


def read_signal(n):
    return np.full((12, 28_000), 0.5 if n % 3 else 9.0)


def validate(signal):
    if signal[0].max() > 5:
        raise ValueError("lead I is saturated")


def import_recording(n):
    signal = read_signal(n)
    validate(signal)
    return float(signal[1].mean())


def main():
    baselines, rejected = [], {}
    print(f"importing {RECORDINGS} recordings")
    for n in range(RECORDINGS):
        try:
            baselines.append(import_recording(n))
        except ValueError as error:
            rejected[n] = error
        time.sleep(0.028)
    reasons = {str(error) for error in rejected.values()}
    print(f"{len(baselines)} imported, {len(rejected)} rejected: {', '.join(reasons)}")


if __name__ == "__main__":
    main()
