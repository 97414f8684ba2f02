import numpy as np
import pandas as pd
import pytest

CHI2 = "--measure chi2 --method asymptotic"
COMMANDS = ["screen ages.csv --target age", "test ages.csv age ill", "test ages.csv ill age"]


def write_ages(value_count):
    rows = np.arange(420)
    ages = pd.Series(30 + rows % value_count).mask(rows == 0)
    pd.DataFrame({"age": ages, "ill": rows // 210}).to_csv("ages.csv", index=False)


@pytest.mark.parametrize("command", COMMANDS)
def test_more_than_20_integers_need_categorical_or_bin(run, command):
    write_ages(21)
    rejected = run(f"{command} {CHI2}")
    assert rejected.status == 2
    assert "'age' has 21 distinct integers from 30 to 50" in rejected.err
    assert run(f"{command} --categorical AGE {CHI2}").table["df"].item() == 20
    assert run(f"{command} --bin age {CHI2}").table["df"].item() == 2


@pytest.mark.parametrize("command", COMMANDS)
def test_20_integers_are_labels(run, command):
    write_ages(20)
    assert run(f"{command} {CHI2}").table["df"].item() == 19


def test_strata_are_always_labels(run):
    survey = pd.read_csv("survey.csv")
    survey.assign(clinic=survey.index % 30).to_csv("clinics.csv", index=False)
    assert run(f"test clinics.csv pet cough --given clinic {CHI2}").table["n"].item() == 600
