"""`python -m whymem` becomes the binary, for where pip's folder of scripts is not on PATH."""

import os
import signal
import sys

from whymem._binary import find_binary


def main() -> None:
    # Python ignores these, and the job would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        binary = find_binary()
        os.execv(binary, [binary, *sys.argv[1:]])
    except OSError as error:
        print(f"whymem: {error}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main()
