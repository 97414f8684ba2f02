"""The gpudep command as a process."""

import gc
import sys


def run() -> None:
    # Numba and pandas create many long-lived objects. Searching them for cycles while they load,
    # and again at exit, would take two fifths of a small command's time.
    gc.set_threshold(100_000)
    from gpudep.cli import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
