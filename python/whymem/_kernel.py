"""Starts ipykernel with the extension loaded. The kernelspec that `whymem kernel install` writes calls main()."""

import importlib.util
import sys

from . import _recorder


def main() -> None:
    # The kernelspec's folder came first, so that this package is the binary's own. It need not come before any other.
    sys.path.append(sys.path.pop(0))
    _recorder.connect()
    # Some libraries know a kernel by this.
    launcher = importlib.util.find_spec("ipykernel_launcher")
    sys.argv[0] = (launcher and launcher.origin) or sys.argv[0]

    from ipykernel.kernelapp import IPKernelApp

    app = IPKernelApp.instance()
    app.initialize()
    try:
        app.shell.extension_manager.load_extension(__package__)
    except Exception:  # the kernel matters more than its verdict
        app.log.exception("whymem's extension did not load")
    app.start()
