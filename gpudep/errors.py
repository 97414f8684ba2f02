"""The package's errors and warnings, their messages, and the checks that many calls share."""

import logging
from collections.abc import Collection, Iterable
from numbers import Integral
from string import Formatter
from typing import Any, Self

log = logging.getLogger("gpudep")

# Every other keyword has the option of the same name.
_OPTIONS = {
    "annotations": "--annotation",
    "covariates": "--covariate",
    "forbidden": "--forbid",
    "groups": "--group",
    "n_resamples": "--permutations",
    "required": "--require",
    "rng": "--seed",
    "tiers": "--tier",
}


class Message(str):
    """Text for Python callers, with another form for the command. ``+`` keeps both forms."""

    command_text: str

    def __new__(cls, python_text: str, command_text: str) -> Self:
        message = super().__new__(cls, python_text)
        message.command_text = command_text
        return message

    def __add__(self, other: str) -> "Message":
        return Message(str(self) + str(other), self.command_text + get_command_text(other))

    def __radd__(self, other: str) -> "Message":
        return Message(other + str(self), other + self.command_text)

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, (str(self), self.command_text)


class Hint(Message):
    """A message whose fields are parameters. `template` is a literal: never an f-string.

    >>> hint = Hint("Use {method} or raise {n_resamples}.", method="auto")
    >>> print(hint)
    Use method='auto' or raise n_resamples.
    >>> print(hint.command_text)
    Use --method auto or raise --permutations.
    """

    def __new__(cls, template: str, /, **values: object) -> Self:
        keywords = {name: name for _, name, _, _ in Formatter().parse(template) if name}
        options = {name: _format_option(name) for name in keywords}
        for name, value in values.items():
            keywords[name] += f"={value!r}"
            options[name] += "" if value is True else f" {value}"
        return super().__new__(cls, template.format_map(keywords), template.format_map(options))


def _format_option(parameter: str) -> str:
    return _OPTIONS.get(parameter) or f"--{parameter.replace('_', '-')}"


def get_command_text(message: object) -> str:
    """Return a note, warning or error as the command shows it."""
    text = message.message if isinstance(message, _Diagnostic) else message
    return text.command_text if isinstance(text, Message) else str(text)


class _Diagnostic(Exception):
    """The message is `parameter`, which is its subject, then `problem`, then `hint`."""

    def __init__(self, problem: str, *, parameter: str | None = None, hint: str = "") -> None:
        self.parameter = parameter
        self.hint = hint
        subject = Message(parameter, _format_option(parameter)) + " " if parameter else ""
        self.message = subject + problem + (" " + hint if hint else "")
        super().__init__(self.message)


class InputError(_Diagnostic, ValueError):
    """The data or a parameter is invalid."""


class BackendError(_Diagnostic, RuntimeError):
    """The requested backend does not work on this machine."""


class DataWarning(_Diagnostic, UserWarning):
    """The data is valid, but is probably not what was intended."""


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in list(choices):
        listed = ", ".join(map(repr, choices))
        raise InputError(f"must be one of {listed}, not {value!r}.", parameter=name)


def check_count(name: str, value: object, minimum: int = 1) -> int:
    """Return `value` as an int. Integral floats such as 1e6 are accepted."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        problem = f"must be a whole number of at least {minimum}, not {value!r}."
        raise InputError(problem, parameter=name)
    return int(value)


def format_examples(items: Iterable[object], max_count: int = 3) -> str:
    """Return the first `max_count` items, quoted for a message."""
    listed = list(items)
    shown = ", ".join(repr(str(item)) for item in listed[:max_count])
    return shown if len(listed) <= max_count else f"{shown} and {len(listed) - max_count:,} more"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
