"""A progress bar that appears only when a run turns out to be long."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Timer

from gpudep.settings import get_progress_setting

_DELAY_SECONDS = 1.0


@contextmanager
def show_progress(description: str = "Testing") -> Iterator[Callable[..., None]]:
    """Yield a function that takes the completed fraction, and optionally a new description."""
    enabled = get_progress_setting()
    if enabled is None:
        enabled = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if not enabled:
        yield lambda *progress: None
        return

    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task = bar.add_task(description, total=1.0)
    timer = Timer(_DELAY_SECONDS, bar.start)
    timer.start()
    try:
        yield lambda fraction, stage=None: bar.update(task, completed=fraction, description=stage)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()
