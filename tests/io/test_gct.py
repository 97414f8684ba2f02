import pytest

from gpudep import InputError, read_labels


@pytest.mark.parametrize("labels", ["MUT WT WT", "0 1 1", "m\tw\nw"])
def test_labels_become_class_names(write_file, labels):
    path = write_file(f"3 2 1\r\n#MUT WT\r\n{labels}\r\n\r\n", "a.cls")
    assert read_labels(path, samples=list("abc")).to_dict() == {"a": "MUT", "b": "WT", "c": "WT"}


def test_named_labels_ignore_the_order_of_the_classes(write_file):
    assert read_labels(write_file("2 2 1\n# MUT WT\nWT MUT\n")).tolist() == ["WT", "MUT"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 2 1\n# A B\n1 0 0\n", "unclear"),
        ("3 2 1\n# A B\nB x x\n", "unclear"),
        ("3 2 1\n# A B\nA B\n", "announces 3 samples"),
        ("2 2 1\n# A B\nA B\n", "2 labels, but the matrix has 3"),
        ("#numeric\n#age\n1 2 3\n", "not a CLS file of classes"),
    ],
)
def test_error_names_the_cause(write_file, text, message):
    with pytest.raises(InputError, match=message):
        read_labels(write_file(text), samples=list("abc"))


def test_real_labels(data_dir):
    labels = read_labels(data_dir / "expression/gsea/P53.cls")
    assert labels.value_counts().to_dict() == {"MUT": 33, "WT": 17}
