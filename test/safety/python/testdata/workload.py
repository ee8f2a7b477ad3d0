"""The two ways in which a job of a build tool or a server runs. Its first argument picks one.

"leak" grows for long enough to be judged. "censuses" grows for as long as the test wants, and so has a bound.
"""

import sys

import pace

MAX_KEPT = 100  # as many as pace.growth has steps


def steps():
    return {"leak": pace.growth, "censuses": pace.turns}[sys.argv[1]]()


def keep(kept, item):
    kept.append(item)
    del kept[:-MAX_KEPT]


def run(turn):
    """Print what `turn` returns. That must be the same at each step, since the number of steps differs by run."""
    print(*sorted({repr(turn(step)) for step in steps()}), sep="\n")
