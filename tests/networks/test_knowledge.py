import numpy as np
import pandas as pd
import pytest

from gpudep import InputError
from gpudep.networks.knowledge import Knowledge


def list_arcs(matrix):
    return {"abcd"[a] + "abcd"[b] for a, b in np.argwhere(matrix) if a != b}


def test_tiers_ban_arcs_back_in_time_and_leave_other_variables_free():
    assert list_arcs(~Knowledge.from_names("abcd", tiers=[["b"], ["a", "c"]]).allowed) == {
        "ab",
        "cb",
    }


def test_a_required_arc_bans_its_reverse():
    known = Knowledge.from_names("abcd", required=pd.DataFrame({"from": ["a"], "to": ["d"]}))
    assert list_arcs(known.required) == {"ad"}
    assert list_arcs(~known.allowed) == {"da"}


def test_a_pair_is_ruled_out_only_by_bans_both_ways():
    known = Knowledge.from_names("abcd", forbidden=[("a", "b"), ("b", "a"), ("c", "d")])
    assert list_arcs(~known.joinable) == {"ab", "ba"}


@pytest.mark.parametrize(
    ("known", "message"),
    [
        ({"required": [("a", "x")]}, "required names 'x'"),
        ({"forbidden": ("a", "b")}, "list of .source, target. pairs"),
        ({"forbidden": "ab"}, "list of .source, target. pairs"),
        ({"required": [("a", "b"), ("b", "c"), ("c", "a")]}, "cycle: b → c → a → b"),
        ({"required": [("a", "a")]}, "cycle"),
        ({"required": [("a", "b")], "forbidden": [("a", "b")]}, "a → b is required"),
        ({"required": [("a", "b")], "tiers": [["b"], ["a"]]}, "a → b is required"),
        ({"tiers": ["a", "b"]}, "list of lists"),
        ({"tiers": [["a"], ["b", "a"]]}, "'a' must be in one tier"),
    ],
)
def test_knowledge_that_cannot_be_used(known, message):
    with pytest.raises(InputError, match=message):
        Knowledge.from_names("abcd", **known)
