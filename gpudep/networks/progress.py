"""One progress bar for all stages of a search, whose number is not known in advance."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from gpudep.runtime.progress import show_progress
from gpudep.runtime.threads import check_cancelled
from gpudep.settings import options

_update_bar: ContextVar[Callable[..., None] | None] = ContextVar("gpudep_search_bar", default=None)


@contextmanager
def track_search() -> Iterator[None]:
    """Show what `report_progress` reports, instead of the bars of the tests inside the search."""
    with show_progress("Learning") as update_bar, options(progress=False):
        token = _update_bar.set(update_bar)
        try:
            yield
        finally:
            _update_bar.reset(token)


def report_progress(stage: str, fraction: float) -> None:
    """Report the completed `fraction` of a stage. Raise if the call has been cancelled."""
    check_cancelled()
    if update_bar := _update_bar.get():
        update_bar(fraction, stage)
