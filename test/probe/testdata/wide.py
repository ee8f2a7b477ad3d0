"""Has few objects but very many references, all in one list."""

import pace

rows = [[]] * 15_000_000
pace.ready()
