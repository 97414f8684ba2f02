"""The gpudep command. Its modules import NumPy, pandas and Numba only when a command runs."""

import os
import sys
from collections.abc import Sequence

from gpudep.cli.messages import print_message
from gpudep.errors import BackendError, InputError, get_command_text

_BAD_INPUT = 2
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line, and return its exit status."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    # By default PyArrow reserves 1 GB of address space, which counts against `ulimit -v`.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    try:
        from gpudep.cli.app import app

        app(arguments or ["--help"], prog_name="gpudep", obj=arguments)
    except SystemExit as exit_request:
        return int(exit_request.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except (InputError, BackendError) as error:
        print_message(f"Error: {get_command_text(error)}")
    except MemoryError:
        print_message(
            "Error: There is not enough memory. Lower --memory, or use fewer rows or columns."
        )
    return _BAD_INPUT
