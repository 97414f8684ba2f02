"""Conversion of a function whose parameters include dataclasses of options to a command."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, is_dataclass
from inspect import Parameter, Signature, signature
from typing import Annotated, Any

import typer

from gpudep import settings
from gpudep.cli import messages
from gpudep.cli.options import MACHINE, option


def _parse_size(text: str) -> int:
    size = re.fullmatch(r"(\d+\.?\d*) ?([KMGT])(I?B)?", text.upper())
    if not size:
        raise typer.BadParameter(f"{text!r} is not a size such as 500M or 4G.")
    return int(float(size[1]) * 1024 ** (1 + "KMGT".index(size[2])))


@dataclass(frozen=True)
class _CommonOptions:
    threads: Annotated[
        int | None, option("CPU threads. Default: all cores.", "N", MACHINE, min=1)
    ] = None
    memory: Annotated[
        int | None,
        option("Working memory beyond the data. Default: 1G.", "SIZE", MACHINE, parser=_parse_size),
    ] = None
    quiet: Annotated[
        bool, option("Show no notes and no progress.", None, MACHINE, "--quiet", "-q")
    ] = False


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Expose each field of a dataclass parameter as an option, and record the run's messages."""

    def run_command(context: typer.Context, **values: Any) -> None:
        common = _call_with_values(_CommonOptions, values)
        progress = False if common.quiet else None
        with (
            messages.record_messages(context.obj, common.quiet),
            settings.options(threads=common.threads, memory=common.memory, progress=progress),
        ):
            _call_with_values(function, values)

    context = signature(run_command).parameters["context"]
    parameters = [context, *_iter_options(function), *_iter_options(_CommonOptions)]
    vars(run_command)["__signature__"] = Signature(parameters)
    run_command.__annotations__ = {each.name: each.annotation for each in parameters}
    run_command.__doc__ = function.__doc__
    return run_command


def _iter_options(function: Any) -> Iterator[Parameter]:
    for parameter in signature(function).parameters.values():
        if is_dataclass(parameter.annotation):
            yield from _iter_options(parameter.annotation)
        else:
            yield parameter.replace(kind=Parameter.KEYWORD_ONLY)


def _call_with_values(function: Any, values: dict[str, Any]) -> Any:
    keywords = {
        name: _call_with_values(each.annotation, values)
        if is_dataclass(each.annotation)
        else values[name]
        for name, each in signature(function).parameters.items()
    }
    return function(**keywords)
