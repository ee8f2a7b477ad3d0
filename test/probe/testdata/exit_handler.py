"""Does its work in an exit handler."""

import atexit

import pace


@atexit.register
def save():
    pace.ready()
    pace.turn()
