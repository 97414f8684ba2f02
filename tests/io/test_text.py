import pytest

from gpudep import InputError
from gpudep.io.text import read_text


def test_marks_line_ends_and_accents_are_made_uniform(write_file):
    assert read_text(write_file("\ufeffa\r\nb\re\u0301\n", "a.txt.gz")) == "a\nb\né\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("word", ["Köln", "µg", "°C", "Ærø", "niño", "€", "it’s", "a – b", "ÉTÉ"])
def test_short_western_text_is_decoded(write_file, encoding, word):
    text = f"BMI,b\n{word},u\ny,v\n"
    assert read_text(write_file(text.encode(encoding))) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_first_accent_on_last_line_is_decoded(write_file, encoding):
    text = "x,u\n" * 300_000 + "café,v\n"
    assert read_text(write_file(text.encode(encoding))) == text


def test_named_encoding_is_used(write_file):
    path = write_file("Łódź".encode("cp1250"))
    assert read_text(path, "cp1250") == "Łódź"
    with pytest.raises(InputError, match="not utf-8 text"):
        read_text(path, "utf-8")


def test_unreadable_files(write_file, tmp_path):
    cut = write_file("a,b\n" * 100, "cut.csv.gz")
    cut.write_bytes(cut.read_bytes()[:-9])
    causes = {
        cut: "truncated",
        write_file(" \n"): "empty",
        tmp_path / "no": "No such",
        tmp_path: "read",
    }
    for path, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            read_text(path)
    with pytest.raises(InputError, match="unknown"):
        read_text(write_file("a"), "klingon")
