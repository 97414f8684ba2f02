import networkx
import pandas as pd
import pytest

from gpudep import InputError
from gpudep.io.network_graphs import read_graph
from gpudep.networks.formats.graphs import write_graph

NODES = ["007", "NA", 'a "b", c\\', "<b>&lt;</b>", "=1+1", "größe", "alone"]
EDGES = pd.DataFrame(
    {
        "source": NODES[:5],
        "target": NODES[1:6],
        "directed": [True, False, True, True, False],
        "pvalue": [1e-300, 0.5, None, 0.1, 0.2],
        "given": [(), ("007",), ("007", "NA"), (), ()],
    }
)


def get_edge_rows(edges):
    return edges[["source", "target", "directed"]].to_numpy().tolist()


@pytest.mark.parametrize("name", ["g.graphml", "g.graphml.gz", "g.csv", "g.tsv.gz", "g.parquet"])
def test_round_trip_keeps_names_and_directions(tmp_path, name):
    write_graph(NODES, EDGES, tmp_path / name)
    nodes, edges = read_graph(tmp_path / name)
    assert get_edge_rows(edges) == get_edge_rows(EDGES)
    assert nodes == (NODES if "graphml" in name else NODES[:-1])


@pytest.mark.parametrize("name", ["g.graphml", "g.csv"])
def test_edgeless_graph_round_trip(tmp_path, name):
    write_graph(NODES, EDGES.iloc[:0], tmp_path / name)
    assert get_edge_rows(read_graph(tmp_path / name)[1]) == []


def test_graphml_carries_the_evidence(tmp_path):
    write_graph(NODES, EDGES, tmp_path / "g.graphml")
    graph = networkx.read_graphml(tmp_path / "g.graphml")
    assert graph.edges["007", "NA"]["pvalue"] == 1e-300
    assert graph.edges[NODES[2], NODES[3]] == {"directed": True, "given": "007, NA"}


def test_undirected_graphml_of_other_tools(tmp_path):
    networkx.write_graphml(networkx.Graph([("a", "b")]), tmp_path / "g.graphml")
    assert get_edge_rows(read_graph(tmp_path / "g.graphml")[1]) == [["a", "b", False]]


def test_dot_keeps_names_as_text(tmp_path):
    edges = pd.DataFrame({"source": ['a" -> "b'], "target": ["c\\"], "directed": [False]})
    write_graph(['a" -> "b', "c\\", "&lt;"], edges, tmp_path / "g.dot")
    assert (tmp_path / "g.dot").read_text().splitlines() == [
        "digraph {",
        r'  "a\" -> \"b";',
        r'  "c\\";',
        '  "&lt;" [label="&amp;lt;"];',
        r'  "a\" -> \"b" -> "c\\" [dir=none];',
        "}",
    ]


@pytest.mark.parametrize(
    "text", ['"Cause","Effect"\n"a","b"\n', "\ufeffto;from\r\nb;a\r\n", "parent\tchild\na\tb\n\n"]
)
def test_headers_of_other_tools(tmp_path, text):
    (tmp_path / "g.csv").write_bytes(text.encode())
    assert get_edge_rows(read_graph(tmp_path / "g.csv")[1]) == [["a", "b", True]]


def test_the_consensus_network_of_sachs(data_dir):
    nodes, edges = read_graph(data_dir / "categorical" / "cyto_full_target.csv")
    assert (len(nodes), len(edges)) == (11, 18)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("g.csv", "a,b\nb,c\n", "needs a header"),
        ("g.csv", "source,target\na,b\nc,\n", "Edge 2 of .* lacks an end"),
        ("g.csv", "source,target,directed\na,b,maybe\n", "true or false, not 'maybe'"),
        ("g.graphml", "<graphml>\n<graph>\n<node", "line 3"),
        ("g.dot", "digraph {}", "Save it as"),
    ],
)
def test_bad_files(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_graph(tmp_path / name)


@pytest.mark.parametrize(("name", "message"), [("g.png", "graphml"), ("g.graphml", "control")])
def test_failed_write_creates_no_file(tmp_path, name, message):
    with pytest.raises(InputError, match=message):
        write_graph(["bell\a"], EDGES.iloc[:0], tmp_path / name)
    assert not list(tmp_path.iterdir())
