import pytest

from gpudep import InputError
from gpudep.io.network_domains import read_domains


def parse_domains(tmp_path, text):
    (tmp_path / "a.dom").write_text(text)
    return read_domains(tmp_path / "a.dom")


def test_every_kind_of_domain(tmp_path):
    text = """/* dom(hidden) = ZZ; */
    dom(sex) = { male, female };
    domain("body mass") = IR [ -1.5e2, 300 ] : in, 0.5;
    dom(age) = integer : out;
    dom(odd) = { "a, b", "/* c */" };
    """
    assert parse_domains(tmp_path, text) == {
        "sex": ("male", "female"),
        "body mass": float,
        "age": int,
        "odd": ("a, b", "/* c */"),
    }


@pytest.mark.parametrize(
    ("second_line", "message"),
    [
        ("dom(a) = ZZ;", "declared twice"),
        ("dom(b) = { x, x };", "listed twice"),
        ("dom(b) = QQ;", "found 'QQ;'"),
        ("dom(b) = { x, y", "truncated"),
        ("/* dom(b) = ZZ;", "expected 'dom"),
    ],
)
def test_errors_report_the_line(tmp_path, second_line, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}"):
        parse_domains(tmp_path, f"dom(a) = ZZ;\n{second_line}")


def test_borgelts_examples(data_dir):
    vote = read_domains(data_dir / "ines_formats" / "vote.dom")
    assert (len(vote), vote["party"]) == (17, ("democrat", "republican"))
    assert read_domains(data_dir / "ines_formats" / "drug.dom")["Age"] is int
