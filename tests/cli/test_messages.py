"""A message names keywords for Python callers, and options on the command line."""

import ast
import pickle
from pathlib import Path
from string import Formatter

import pytest

import gpudep
from gpudep.errors import BackendError, DataWarning, Hint, InputError, get_command_text


@pytest.mark.parametrize("error_type", [InputError, BackendError, DataWarning])
def test_pickling_preserves_parameter_and_hint(error_type):
    hint = Hint("Use {method}.", method="auto")
    error = pickle.loads(pickle.dumps(error_type("is 0.", parameter="n_resamples", hint=hint)))
    assert (type(error), error.parameter, error.hint) == (error_type, "n_resamples", hint)
    assert str(error) == "n_resamples is 0. Use method='auto'."
    assert get_command_text(error) == "--permutations is 0. Use --method auto."


def test_concatenation_does_not_interpret_user_text():
    message = "Column {n_resamples} needs " + Hint("{fwer}", fwer=True) + " {}."
    assert message == "Column {n_resamples} needs fwer=True {}."
    assert get_command_text(message) == "Column {n_resamples} needs --fwer {}."


def test_hint_templates_are_literals_that_contain_their_keywords():
    calls = [
        node
        for path in Path(gpudep.__file__).parent.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Hint"
    ]
    assert calls
    for call in calls:
        assert isinstance(call.args[0], ast.Constant), ast.unparse(call)
        fields = {name for _, name, _, _ in Formatter().parse(call.args[0].value)}
        assert {keyword.arg for keyword in call.keywords} <= fields, ast.unparse(call)


def test_command_error_names_options(run):
    result = run("screen survey.csv --target cough --fwer --method asymptotic")
    assert result.err == "Error: --fwer needs every permutation. Use --method auto.\n"
