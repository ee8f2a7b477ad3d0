"""Does the same at each turn, so that its sitecustomize has seen everything after the first."""

import pace

for _ in pace.turns():
    pace.allocate()
