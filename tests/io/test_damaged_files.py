"""A reader returns a result or raises InputError for any corrupted file."""

import os
import random

import pytest

from gpudep import (
    InputError,
    read_expression,
    read_gene_map,
    read_gene_sets,
    read_labels,
    read_table,
)

ROUNDS = int(os.environ.get("GPUDEP_FUZZ_ROUNDS", "60"))
MATRIX = "id\tnote\tA\tB\nTP53\tx\t0.5\t1\nMYC\ty\tNA\t2e3\nEGFR\tz\t3\t-4.5\n"
FILES = {
    "a.csv": (read_table, 'Title\nid,x,y\n01,"a, b",0.5\n02,?,"1,234.5"\n03,c,7\nTotal,,1242\n'),
    "b.csv": (read_table, "sep=;\nx;y\na;1;0,5\nb;2;1.234\n"),
    "c.csv": (read_table, "a,b\n1,2\n"),
    "a.tab": (read_table, "# note\na  b\nx  1\n?  *\n"),
    "a.arff": (
        read_table,
        "@relation r\n@attribute 'a' {x}\n@attribute b real\n@data\n'x',1\n?,2\n",
    ),
    "a.tsv": (lambda path: read_expression(path, samples=["A", "MYC", "EGFR"]), MATRIX),
    "a.gct": (read_expression, "#1.3\n2\t2\t1\t1\n" + MATRIX),
    "a.cls": (read_labels, "3 2 1\n# A B\n0 0 1\n"),
    "a.gmt": (read_gene_sets, 'S1\t"na"\tA\tB\nS2\t\tC\n'),
    "sets.csv": (read_gene_sets, "set,gene\nS1,A\nS2,B\n"),
    "a.chip": (read_gene_map, "id\tentrez\tsymbol\t\n1_at\t7\tA\t\n2_at\t-666\t-666\t\n"),
}
FRAGMENTS = [*"\t\n\r ,;\"'#%?.-{\\09e\0²", "\n\n", "9" * 400, "e999", "inf", "\ufeff", "\u00a0"]


def corrupt_bytes(data, rng):
    for _ in range(rng.randint(1, 4)):
        at, length = rng.randrange(len(data) + 1), rng.choice([0, 0, 1, 1, 3, 10, 100])
        fragments = [
            b"",
            rng.choice(FRAGMENTS).encode(),
            rng.choice(FRAGMENTS).encode(),
            rng.randbytes(1),
        ]
        data = data[:at] + rng.choice([*fragments, data[at // 2 : at]]) + data[at + length :]
    return data


@pytest.mark.filterwarnings("ignore::gpudep.errors.DataWarning")
@pytest.mark.parametrize("name", FILES)
def test_corrupt_file_raises_only_input_error(write_file, name):
    read, text = FILES[name]
    rng, error_count = random.Random(name), 0
    for _ in range(ROUNDS):
        try:
            read(write_file(corrupt_bytes(text.encode(), rng), name))
        except InputError:
            error_count += 1
    assert 0 < error_count < ROUNDS
