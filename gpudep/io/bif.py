"""Bayesian networks in the Bayesian Interchange Format."""

import math
import re
from itertools import islice, product

import numpy as np

from gpudep import limits
from gpudep.errors import InputError, format_examples, log
from gpudep.io.agrum import MAX_ROUNDING_ERROR, read_with_pyagrum
from gpudep.io.model_json import read_model_json
from gpudep.io.network_scanner import (
    INTERVAL,
    QUOTED,
    Scanner,
    build_text_pattern,
    compile_tokens,
    remove_quotes,
    split_names,
)
from gpudep.networks.model import BayesianNetwork, ConditionalTable, CyclicNetworkError
from gpudep.runtime.file_names import FilePath, get_file_type

_NAME = "(" + build_text_pattern("{};\n") + ")"
_NAMES = "(" + build_text_pattern("(){}|;") + ")"
_NUMBERS = r"([^;(){}]*+)"

_NETWORK = compile_tokens(r"network\b", _NAME, r"\{")
_VARIABLE = compile_tokens(r"variable\b", _NAME, r"\{")
_LEVELS = "(" + build_text_pattern("{};") + ")"
_TYPE = compile_tokens("type", "discrete", r"\[", "([0-9]{1,9})", r"\]", r"\{", _LEVELS, r"\}", ";")
_PROBABILITY = compile_tokens("probability", r"\(", _NAMES, rf"(?:\|{_NAMES})?\)", r"\{")
_ROW_LEVELS = rf'((?:{INTERVAL}|{QUOTED}|[^"(){{}}|;])*+)'
_ROW = compile_tokens(r"\(", _ROW_LEVELS, r"\)", _NUMBERS, ";")
_TABLE = compile_tokens(r"table\b", _NUMBERS, ";")
_DEFAULT = compile_tokens(r"default\b", _NUMBERS, ";")
_PROPERTY = compile_tokens(r"property\b", build_text_pattern(";"), ";")
_CLOSE = compile_tokens(r"\}")
_PYAGRUM_FORMATS = {
    "XMLBIF": compile_tokens(r"<[\s\S]*?(?<=<)BIF\b"),
    "Hugin": compile_tokens(r"(?:%.*\s*)*+", "net", r"\{"),
}
_OTHER_FORMATS = {
    "XML (XDSL or GraphML)": compile_tokens("<"),
    "Hugin's object-oriented": compile_tokens(r"(?:%.*\s*)*+", r"class\s+\w+", r"\{"),
    "DSC": compile_tokens(r"belief\s+network"),
    "UAI": compile_tokens(r"(?:BAYES|MARKOV)\s"),
}

_EXACT_TOLERANCE = 1e-6  # of a row's sum, in single precision

Levels = dict[str, int]


def read_network(path: FilePath, *, encoding: str = "auto") -> BayesianNetwork:
    """Read a Bayesian network from a BIF, Hugin, XMLBIF or gpudep JSON file.

    Parameters
    ----------
    path
        The file, which may be gzipped. Only .json holds numeric variables. Hugin and XMLBIF need
        ``gpudep[inference]``.
    encoding
        As for `read_table`.

    Raises
    ------
    InputError
        If the file is malformed, truncated or cyclic. The message includes the line.
    """
    if get_file_type(path) == ".json":
        return read_model_json(path, encoding)
    parser = _BifParser(path, encoding)
    for name, signature in _PYAGRUM_FORMATS.items():
        if parser.accept_token(signature):
            return read_with_pyagrum(path, name, encoding)
    for name, signature in _OTHER_FORMATS.items():
        if parser.accept_token(signature):
            raise InputError(f"{path} is in {name} format: only BIF, Hugin and XMLBIF are read.")
    return parser.parse_network()


class _BifParser(Scanner):
    def __init__(self, path: FilePath, encoding: str) -> None:
        super().__init__(path, encoding)
        self.levels: dict[str, Levels] = {}
        self.tables: dict[str, ConditionalTable] = {}
        self.positions: dict[str, int] = {}  # Of each variable's latest block.
        self.rescaled: list[str] = []
        self.size = 0

    def parse_network(self) -> BayesianNetwork:
        if self.accept_token(_NETWORK):
            self._close_block("'}'")
        while not (self.is_finished and self.levels):
            if header := self.accept_token(_VARIABLE):
                self._parse_variable(remove_quotes(header[1]))
            else:
                expected = "'variable NAME {' or 'probability ( NAME | PARENTS ) {'"
                self._parse_table(*self._parse_family(self.expect_token(_PROBABILITY, expected)))
        if missing := [node for node in self.levels if node not in self.tables]:
            problem = f"there are no probabilities for {format_examples(missing)}. Is it truncated?"
            raise self.make_error(problem, self.positions[missing[0]])
        if self.rescaled:
            log.info(f"The rows of {format_examples(self.rescaled)} are scaled to sum to 1.")
        try:
            return BayesianNetwork({node: self.tables[node] for node in self.levels})
        except CyclicNetworkError as error:
            closing = max(self.positions[node] for node in error.cycle)
            raise self.make_error(str(error), closing) from None

    def _skip_properties(self) -> None:
        while self.accept_token(_PROPERTY):
            pass

    def _close_block(self, expected: str) -> None:
        self._skip_properties()
        self.expect_token(_CLOSE, expected)

    def _parse_variable(self, node: str) -> None:
        if node in self.levels:
            raise self.make_error(f"variable {node!r} is declared twice. Rename one.")
        self.positions[node] = self.position
        self._skip_properties()
        count, listed = self.expect_token(_TYPE, "'type discrete [ N ] { LEVELS };'").groups()
        levels = split_names(listed, int(count))
        self.levels[node] = {level: code for code, level in enumerate(levels)}
        if not 0 < int(count) == len(levels) == len(self.levels[node]):
            raise self.make_error(
                f"{node!r} should list {count} different levels, at least one, "
                f"but lists {format_examples(levels, 6) or 'none'}."
            )
        self._close_block("'}'")

    def _parse_family(self, header: re.Match[str]) -> list[str]:
        """Return the child, then its parents. Older files have no bar between them."""
        family = [name for group in header.groups("") for name in self._split_variables(group)]
        if unknown := [name for name in family or [""] if name not in self.levels]:
            raise self.make_error(f"no variable {format_examples(unknown)} is declared above.")
        if len(set(family[1:])) < len(family[1:]):
            raise self.make_error(f"a parent of {family[0]!r} is listed twice.")
        if family[0] in self.tables:
            raise self.make_error(f"{family[0]!r} has probabilities already. Keep one block.")
        return family

    def _split_variables(self, text: str) -> list[str]:
        return [text.strip()] if text.strip() in self.levels else split_names(text)

    def _parse_table(self, node: str, *parents: str) -> None:
        self.positions[node] = self.position
        parent_levels = [self.levels[parent] for parent in parents]
        shape = (math.prod(map(len, parent_levels)), len(self.levels[node]))
        self.size += math.prod(shape)
        try:
            limits.PROBABILITIES.check(self.size)
        except InputError as error:
            raise self.make_error(str(error)) from None
        probabilities = self._parse_entries(node, parent_levels, shape)
        if len(missing_rows := np.flatnonzero(np.isnan(probabilities[:, 0]))):
            row = ", ".join(next(islice(product(*parent_levels), missing_rows[0], None)))
            raise self.make_error(f"{node!r} has no probabilities for ({row}). Add them.")
        totals = probabilities.sum(axis=1)
        if (inexact := abs(totals - 1) > _EXACT_TOLERANCE).any():
            probabilities[inexact] /= totals[inexact, None]
            self.rescaled.append(node)
        self.tables[node] = ConditionalTable(tuple(self.levels[node]), parents, probabilities)

    def _parse_entries(
        self, node: str, parents: list[Levels], shape: tuple[int, int]
    ) -> np.ndarray:
        """Return a block's probabilities, with NaN in the rows that it omits."""
        probabilities = np.full(shape, np.nan)
        default = [math.nan]
        while True:
            if entry := self.accept_token(_ROW):
                row = self._get_row_index(entry[1], parents)
                rows, values = slice(row, row + 1), self._parse_rows(entry[2], 1, shape)
            elif entry := self.accept_token(_TABLE):
                rows, values = slice(None), self._parse_rows(entry[1], shape[0], shape)
            elif entry := self.accept_token(_DEFAULT):
                [default] = self._parse_rows(entry[1], 1, shape)
                continue
            elif self.accept_token(_PROPERTY):
                continue
            else:
                break
            if not np.isnan(probabilities[rows, 0]).all():
                raise self.make_error(f"these probabilities of {node!r} are given twice.")
            probabilities[rows] = values
        self._close_block("'(LEVELS) NUMBERS;', 'table NUMBERS;' or '}'")
        probabilities[np.isnan(probabilities[:, 0])] = default
        return probabilities

    def _get_row_index(self, text: str, parents: list[Levels]) -> int:
        names = split_names(text, len(parents))
        if len(names) != len(parents):
            raise self.make_error(
                f"expected a level for each of {len(parents)} parents, but found {len(names)}."
            )
        index = 0
        for name, levels in zip(names, parents, strict=True):
            if name not in levels:
                raise self.make_error(f"{name!r} is not one of {format_examples(levels, 6)}.")
            index = index * len(levels) + levels[name]
        return index

    def _parse_rows(self, text: str, count: int, shape: tuple[int, int]) -> list[list[float]]:
        """Parse `count` rows of probabilities, in which the child varies slowest."""
        try:
            numbers = list(map(float, text.replace(",", " ").split()))
        except ValueError as error:
            raise self.make_error(f"{str(error)[:80]}. Is a ';' missing?") from None
        if len(numbers) != count * shape[1]:
            raise self.make_error(
                f"expected {count * shape[1]} probabilities, but found {len(numbers)}."
            )
        rows = [numbers[row::count] for row in range(count)]
        for row in rows:
            if not (min(row) >= 0 and abs(sum(row) - 1) < MAX_ROUNDING_ERROR):
                raise self.make_error(
                    "probabilities must not be negative and must sum to 1, "
                    f"but {format_examples(row, 6)} sum to {sum(row):.6g}."
                )
        return rows
