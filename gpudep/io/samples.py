"""Matches the samples of expression matrices to the rows of a sample table."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import pandas as pd

from gpudep.errors import DataWarning, Hint, InputError, Message, format_examples, log
from gpudep.io.columns import as_text, find_column
from gpudep.io.count_files import extract_sample_name

_BARCODE = re.compile(r"(TCGA[-._]\w\w[-._]\w{4})(?:[-._](\d\d).*)?", re.IGNORECASE)
_PATIENT_LENGTH = 12
_FIRST_NORMAL_TYPE = 10
_TCGA_HINT = Hint("Match long TCGA barcodes to patients with {tcga_patients}.", tcga_patients=True)
_ID_HINT = Hint("Use the same identifiers in both. If genes were taken for samples, set {genes}.")


class _Match(NamedTuple):
    column: str
    rows: dict[int, int]  # From a row of the matrix to a row of the table.
    exact_count: int
    conflicts: list[str]

    @property
    def score(self) -> tuple[int, int, int]:
        return len(self.rows) + len(self.conflicts), len(self.rows), self.exact_count


def match_samples(
    expression: pd.DataFrame | Mapping[str, pd.DataFrame],
    table: pd.DataFrame,
    *,
    id_column: str | None = None,
    tcga_patients: bool = False,
) -> tuple[Any, pd.DataFrame]:
    """Keep the samples that are in the table and in every matrix, in one order.

    Parameters
    ----------
    expression : DataFrame, or mapping from layer names to DataFrames
        Samples in rows, indexed by identifier.
    table : DataFrame
        One row for each sample, with identifiers in a column.
    id_column : str, optional
        That column; by default the one that matches most samples, unless another contradicts it.
        Punctuation, letter case, leading zeros, R's ``X`` prefix and the path around a BAM
        file's sample name may differ, if the match is unique.
    tcga_patients : bool
        Match TCGA barcodes by patient. Each patient is represented by the tumour sample of the
        lowest type (primary before recurrent), and among its aliquots by the last barcode.

    Returns
    -------
    expression, table
        Of the input types, all indexed by the table's identifiers in the first matrix's order.
    """
    is_single = isinstance(expression, pd.DataFrame)
    layers: dict[str, Any] = {"the matrix": expression} if is_single else dict(expression)
    names = list(table.columns) if id_column is None else [find_column(table, id_column)]
    candidates = _get_identifier_columns(table[names])
    matches = {
        name: _match_layer(name, as_text(layer.index), candidates, tcga_patients)
        for name, layer in layers.items()
    }
    sources = {name: {row: i for i, row in match.rows.items()} for name, match in matches.items()}
    first = next(iter(matches.values()))
    rows = [row for _, row in sorted(first.rows.items()) if all(row in s for s in sources.values())]
    if not rows:
        raise InputError(f"No sample is in all of {format_examples(layers, 8)}. Use fewer layers.")
    if len(layers) > 1:
        log.info(f"Kept the {len(rows):,} samples that are in every layer.")
    index = pd.Index([candidates[first.column][row] for row in rows], name="sample")
    matched = {
        name: layer.iloc[[sources[name][row] for row in rows]].set_axis(index)
        for name, layer in layers.items()
    }
    return matched["the matrix"] if is_single else matched, table.iloc[rows].set_axis(index)


def compute_match_fraction(names: Iterable[str], samples: pd.DataFrame | Iterable[object]) -> float:
    """Return the fraction of `names` among identifiers, or in the best column of a table."""
    if isinstance(samples, pd.DataFrame):
        candidates = [*_get_identifier_columns(samples).values()]
        candidates += [] if isinstance(samples.index, pd.RangeIndex) else [as_text(samples.index)]
    else:
        candidates = [as_text(samples)]
    keys = list(map(_get_patient_key, names))
    known = (set(map(_get_patient_key, set(listed) - {""})) for listed in candidates)
    return max((len(listed.intersection(keys)) for listed in known), default=0) / max(len(keys), 1)


def is_row_counter(values: list[str]) -> bool:
    """Return whether `values` are the row numbers that R or pandas write."""
    return any(values == [str(start + i) for i in range(len(values))] for start in (0, 1))


def _get_identifier_columns(table: pd.DataFrame) -> dict[str, list[str]]:
    """Return as text the columns that could hold identifiers: all but fractional numbers."""
    return {
        name: as_text(column)
        for name, column in table.items()
        if table.shape[1] == 1 or column.dtype.kind != "f" or not (column % 1 > 0).any()
    }


def _normalize_identifier(identifier: str) -> str:
    """Return a key that is invariant to the changes that R and spreadsheets make."""
    key = re.sub(r"[\W_]", ".", extract_sample_name(identifier).casefold())
    key = re.sub(r"^x(?=[\d.])", "", key)
    return (key.lstrip("0") or "0") if key.isdecimal() else key


def _get_patient_key(identifier: str) -> str:
    barcode = _BARCODE.fullmatch(identifier)
    return _normalize_identifier(barcode[1] if barcode else identifier)


def _select_patient_samples(identifiers: list[str]) -> list[str]:
    """Replace each patient's representative barcode by the patient, and other barcodes by ""."""
    best_ranks: dict[str, tuple[int, str]] = {}
    for barcode in filter(None, map(_BARCODE.fullmatch, identifiers)):
        if (sample_type := int(barcode[2] or 0)) < _FIRST_NORMAL_TYPE:
            patient = _normalize_identifier(barcode[1])
            rank = (-sample_type, barcode[0])
            best_ranks[patient] = max(best_ranks.get(patient, rank), rank)
    patients = {barcode: barcode[:_PATIENT_LENGTH] for _, barcode in best_ranks.values()}
    return [patients.get(x, "") if _BARCODE.fullmatch(x) else x for x in identifiers]


def _match_identifiers(column: str, samples: list[str], listed: list[str]) -> _Match:
    """Pair equal identifiers, and then the remaining ones that are equal when normalised."""
    rows: dict[int, int] = {}
    counts = []
    for normalize in (str, _normalize_identifier):
        groups: dict[str, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for source, (names, matched) in enumerate([(samples, rows), (listed, set(rows.values()))]):
            for i, name in enumerate(names):
                if name and i not in matched:
                    groups[normalize(name)][source].append(i)
        shared = [(left, right) for left, right in groups.values() if left and right]
        rows |= {left[0]: right[0] for left, right in shared if len(left + right) == 2}
        conflicts = [samples[left[0]] for left, right in shared if len(left + right) > 2]
        counts.append(len(rows))
    return _Match(column, rows, counts[0], conflicts)


def _rank_matches(samples: list[str], candidates: dict[str, list[str]], tcga: bool) -> list[_Match]:
    """Return the matches of the candidate columns, best first."""
    prepare = _select_patient_samples if tcga else list
    samples = prepare(samples)
    sizes = {name: len(set(listed)) for name, listed in candidates.items()}
    matches: list[_Match] = []
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if any(match.score[0] > 2 * sizes[name] for match in matches):
            break  # The other columns have too few distinct values to compete.
        matches.append(_match_identifiers(name, samples, prepare(candidates[name])))
    return sorted((m for m in matches if m.score[0]), key=lambda m: m.score, reverse=True)


def _is_competing(other: _Match, best: _Match, candidates: dict[str, list[str]]) -> bool:
    """Return whether `other` is a plausible alternative that contradicts `best`."""
    if other.rows.items() <= best.rows.items() and not other.conflicts:
        return False
    if is_row_counter(candidates[best.column]):
        # Row numbers match numbered samples by construction, so their count is no evidence.
        values = list(filter(None, candidates[other.column]))
        if len(set(values)) == len(values) or 2 * other.score[0] > best.score[0]:
            return True
    return 2 * len(other.rows) > len(best.rows)


def _match_layer(
    layer: str, samples: list[str], candidates: dict[str, list[str]], tcga: bool
) -> _Match:
    matches = _rank_matches(samples, candidates, tcga)
    has_barcodes = not tcga and any(map(_BARCODE.fullmatch, samples))
    by_patient = _rank_matches(samples, candidates, True) if has_barcodes else []
    if not matches:
        raise _make_no_match_error(
            layer, samples, candidates, _TCGA_HINT if by_patient else _ID_HINT
        )
    match = matches[0]
    if match.conflicts:
        raise InputError(
            f"{format_examples(match.conflicts)} cannot be matched: {layer} or column "
            f"{match.column!r} of the sample table repeats them. Keep one row for each sample"
            + Message("", " (--where selects rows)")
            + Hint(", or name another column with {id_column}.")
        )
    if competing := [other for other in matches[1:] if _is_competing(other, match, candidates)]:
        raise InputError(
            f"Columns {match.column!r} and {competing[0].column!r} of the sample table match "
            f"{match.score[0]:,} and {competing[0].score[0]:,} samples of {layer}, but pair them "
            "differently.",
            hint=Hint("Name the identifiers with {id_column}."),
        )
    if by_patient and (more := len(by_patient[0].rows) - len(match.rows)) > 0:
        warnings.warn(
            f"{more:,} more samples could match. " + _TCGA_HINT, DataWarning, stacklevel=2
        )
    _log_match(layer, samples, match, len(candidates[match.column]), tcga)
    return match


def _make_no_match_error(
    layer: str, samples: list[str], candidates: dict[str, list[str]], hint: str
) -> InputError:
    scores = {
        name: sum(0.5 if value.isdecimal() else 1 for value in set(listed))
        for name, listed in candidates.items()
    }
    best_column = max(scores, key=scores.__getitem__, default=None)
    examples = "no identifiers"
    if best_column is not None:
        examples = f"{format_examples(candidates[best_column])} in column {best_column!r}"
    return InputError(
        f"No sample of {layer} is in the sample table. The matrix has {format_examples(samples)}; "
        f"the table has {examples}.",
        hint=hint,
    )


def _log_match(layer: str, samples: list[str], match: _Match, table_size: int, tcga: bool) -> None:
    n = len(match.rows)
    notes = [f"Matched {n:,} of {len(samples):,} samples of {layer} by column {match.column!r}."]
    if n > match.exact_count:
        notes.append(f"{n - match.exact_count:,} are matched after normalisation.")
    if tcga and (extra := _select_patient_samples(samples).count("")):
        notes.append(f"{extra:,} are normal tissue or further samples of one patient.")
    if unmatched := [sample for i, sample in enumerate(samples) if i not in match.rows]:
        notes.append(f"Left out {format_examples(unmatched)}.")
    if table_size > n:
        notes.append(f"{table_size - n:,} rows of the sample table are not in it.")
    log.info(" ".join(notes))
