"""Borgelt's domain files, which declare the columns of a table."""

from gpudep.io.network_scanner import (
    Scanner,
    build_text_pattern,
    compile_tokens,
    remove_quotes,
    split_names,
)
from gpudep.runtime.file_names import FilePath

_NUMBER = r"[-+]?[0-9.]++(?:[eE][-+]?[0-9]+)?"
_HEAD = compile_tokens("dom(?:ain)?", r"\(", "(" + build_text_pattern("();") + ")", r"\)", "=")
_LEVELS = compile_tokens(r"\{", "(" + build_text_pattern("{};") + ")", r"\}")
_NUMERIC = compile_tokens(r"(?:(ZZ|Z|int|integer)|IR|R|real|float)\b")
_RANGE = compile_tokens(r"\[", _NUMBER, ",", _NUMBER, r"\]")
_DIRECTION = compile_tokens(":", r"(?:none|id|in|out)\b")
_WEIGHT = compile_tokens(",", _NUMBER)
_END = compile_tokens(";")

Domain = tuple[str, ...] | type[int] | type[float]


def read_domains(path: FilePath, *, encoding: str = "auto") -> dict[str, Domain]:
    """Read a ``.dom`` file.

    Returns
    -------
    dict
        For each attribute, its levels in the file's order, or ``int`` or ``float`` if it is
        numeric. Ranges, directions and weights are not kept.
    """
    scanner = Scanner(path, encoding)
    domains: dict[str, Domain] = {}
    while not (scanner.is_finished and domains):
        name = remove_quotes(scanner.expect_token(_HEAD, "'dom(NAME) ='")[1])
        if name in domains:
            raise scanner.make_error(f"{name!r} is declared twice. Keep one declaration.")
        domains[name] = _parse_domain(scanner)
        scanner.accept_token(_DIRECTION)
        scanner.accept_token(_WEIGHT)
        scanner.expect_token(_END, "';'")
    return domains


def _parse_domain(scanner: Scanner) -> Domain:
    if numeric := scanner.accept_token(_NUMERIC):
        scanner.accept_token(_RANGE)
        return int if numeric[1] else float
    levels = split_names(scanner.expect_token(_LEVELS, "'{ LEVELS }', 'ZZ' or 'IR'")[1])
    if len(set(levels)) < len(levels):
        raise scanner.make_error("a level is listed twice.")
    return tuple(levels)
