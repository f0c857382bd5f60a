"""Tables as people, spreadsheets, pandas, R and MATLAB save them. A slash ends a line."""

from pathlib import Path

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
import warpla
from numpy.testing import assert_array_equal
from test_command import report

A = [[4, 0, -1.5], [0, 2, 0], [-1.5, 0, 0.5]]
ENTRIES = [(1, 1, 4), (1, 3, -1.5), (2, 2, 2), (3, 1, -1.5), (3, 3, 0.5)]
DENSE = np.array([[4, -1, 0, 2], [-1, 4, -1.5, 0], [0.5, -1, 4, -1], [0, 2, -1, 4.25]])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(text, name="table"):
    Path(name).write_text(text.replace(" / ", "\n") + "\n", "utf-8", newline="")
    return name


def matrix(text, **options):
    return warpla.read_matrix(saved(text), device="cpu", **options).to_scipy().toarray()


def vector(text, **options):
    return warpla.read_vector(saved(text), **options)


def triplets(head, line):
    lines = (
        line.format(k=k, n=k + 1, i=i, j=j, v=v, c=str(v).replace(".", ","))
        for k, (i, j, v) in enumerate(ENTRIES)
    )
    return " / ".join([head, *lines])


def dense(head, line, separator):
    rows = (separator.join(map(str, row)) for row in DENSE)
    return " / ".join([head, *(line.format(row, k=k, n=k + 1) for k, row in enumerate(rows))])


def refused(read, text, *phrases, **options):
    with pytest.raises(warpla.InputError) as raised:
        read(text, **options)
    assert all(phrase in str(raised.value) for phrase in phrases), raised.value


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{i}, {j}, {v}"),
        ("", "{i}|{j}|{v}"),
        ("", "\t{i}\t\t{j}  {v} "),
        ("", "{i} {j} {c}"),
        ("", "np.int64({i}),np.int64({j}),np.float64({v})"),
        ("i,j,s", "{i},{j},{v}"),
        ("2D Poisson", "{i},{j},{v}"),
        ("2D Poisson", "{i} {j} {v}"),
        ("Imported from Excel", "{i},{j},{v}"),
        ("Imported from Excel", "{i} {j} {v}"),
        ("Converted to rows", "{i} {j} {v}"),
        ("##### / # my test matrix / #####", "{i} {j} {v}"),
        ('"An open quote / Run 7,, / Rows,3 / ,, / ROW,Col,Value (N/m)', "{i},{j},{v} / ,,"),
        ("sep=; / row;col;value / -;-;V", "{i};{j};{c}"),
        ("row,col,value", '"{i}","{j}","{c}"'),
        (",row,col,value,", ",{i},{j},{v},"),
        ("row,col,value,note", '{i},{j},{v},"one, two; 3 4 5 6"'),
        ("row,col,value,note", '{i},{j},{v},"two\nlines"'),
        ("note\tRow index\tsource\tColumn index\tvalue", "\t{i}\tfrom a test\t{j}\t{v}"),
        ("x,j,i", "{v},{j},{i}"),
        ("value,row,col", "{v} {i} {j}"),
        ("value col row", "{v},{j},{i}"),
        ("### 3 x 3 ### / *** matrix ***", "{i} {j} {v}"),
        ("index,0,1,2", "{k},{i},{j},{v}"),
        ('"i" "j" "x"', '"{n}" {i} {j} {v}'),
        ("i j x", "{n} {i} {j} {v}"),
        ('"";"i";"j";"x"', '"{n}";{i};{j};{c}'),
        ('"","V1","V2","V3"', '"{n}",{i},{j},{v}'),
        (",0,1,2", "{k},{i},{j},{v}"),
        ("0,1,2", "{k},{i},{j},{v}"),
        ("id,0,1,2", "{k},{i},{j},{v}"),
        (",Unnamed: 0,0,1,2", "{k},{k},{i},{j},{v}"),
        ("   0  1    2", "{k}  {i}  {j} {v}"),
        ("\t0\t1\t2", "9{k}\t{i}\t{j}\t{v}"),
        ("", '"{n}" {i} {j} {v}'),
        ("", '"{i}",{j},{v}'),
        ("", "{i}.0,{j}e0,{v}"),
        ("\trow\tcol\tdata", "{k}\t{i}\t{j}\t{v}"),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_triplets(head, line, end):
    assert_array_equal(matrix(triplets(head, line).replace(" / ", end)), A)


@pytest.mark.parametrize(
    ("head", "line", "separator"),
    [
        ("", "{}", ","),
        ("Stiffness matrix", "  {}", "   "),
        (",0,1,2,3", "{k},{}", ","),
        ("\t0\t1\t2\t3", "{k}\t{}", "\t"),
        ("a,b,c,d,note", "{},fine", ","),
        (",a,b,c,d", "r{k},{}", ","),
        (" 0 1 2 3", "{k} {}", " "),
        (",Unnamed: 0,a,b,c,d", "{k},{k},{}", ","),
        ("s,t,u,v / -,-,(m),(m)", "{}", ","),
        ('"V1" "V2" "V3" "V4"', '"{n}" {}', " "),
    ],
)
def test_a_dense_matrix(head, line, separator):
    assert_array_equal(matrix(dense(head, line, separator)), DENSE)


@pytest.mark.parametrize("shape", [(1, 3), (2, 2), (3, 3), (7, 3), (3, 7), (7, 1), (2, 900)])
@pytest.mark.parametrize("unit", [1, 1 - 2j])
def test_a_dense_matrix_from_savetxt(shape, unit):
    a = np.random.default_rng(1).normal(size=shape) * unit
    for delimiter in " ,":
        np.savetxt("a.txt", a, delimiter=delimiter)
        assert_array_equal(warpla.read_matrix("a.txt").to_scipy().toarray(), a)


@pytest.mark.parametrize(
    ("text", "phrases"),
    [
        ("row,col,value / ,1,4 / 1,1,2 / 2,2,3", ["line 2", "missing"]),
        ("row,col,value / #####,2,5 / 1,1,2 / 2,2,3", ["line 2", "'#####'"]),
        ("1,1,2 / #####,2,5 / 2,2,3", ["line 2", "'#####'"]),
        ("1 1 2 / ### 2 5 / 2 2 3", ["line 2", "'###'"]),
        (",1,4 / 1,1,2 / 2,2,3", ["line 2", "line 1"]),
        ("1.5,,2 / 3,,4", ["line 1", "missing"]),
        ("1 l 2x / 2 1 3 / 2 2 4 / 3 3 1", ["line 1", "may be a value"]),
        ("row,col,real,other / 1,1,2,3", ["line 1", "columns"]),
        ("NA,NA,4 / 1,1,2", ["line 1", "'NA'"]),
        ("1,1,2,oops / 2,2,3,4", ["line 2", "line 1"]),
        ("row,col,value / 1,1,2,5", ["line 2", "decimal comma"]),
        ('i,j,v,note / 1,1,2,"open / 2,2,3,x / 3,3,4,"y"', ["line 2", "quote"]),
        ("1;1;2,5 / 2;2;1.234", ["line 1", "decimal comma", "line 2"]),
        ("1 1 2 / 1 2 2 / 2 2 2 / 3 2 1 / % / 3 -3 2", ["line 6", "index"]),
    ],
)
def test_no_line_that_could_be_data_is_dropped(text, phrases):
    refused(matrix, text, *phrases)


SPARSE = [[0, 3, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 6]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (triplets("ja,ia,a", "{j},{i},{v}"), {"columns": ("ia", "ja", "a")}, A),
        (triplets("ja ia a", "{j} {i} {v}"), {"columns": (1, 0, 2)}, A),
        (triplets("JA IA a / -- -- --", "{j} {i} {v}"), {"columns": ("ia", "ja", "a")}, A),
        (triplets("ja,ia,a", "{j} {i} {v}"), {"columns": (1, 0, 2)}, A),
        (triplets("Global Stiffness Matrix", "{i} {j} {v}"), {"format": "triplets"}, A),
        (triplets("Spalte,Zeile,Wert", "{j},{i},{v}"), {"columns": ["Zeile", "Spalte", "Wert"]}, A),
        (triplets("Wert Spalte Zeile", "{v} {j} {i}"), {"columns": ["Zeile", "Spalte", "Wert"]}, A),
        (triplets("ja,ia,a,note", "{j},{i},{v},"), {"columns": ("ia", "ja", "a")}, A),
        (triplets("0,1,2", "{i},{j},{v}"), {"columns": (0, 1, 2)}, A),
        (triplets("", "{k} {i} {j} {v}"), {"columns": (1, 2, 3)}, A),
        (triplets("row,col,value", "{k},{i},{j},{v}"), {"columns": (1, 2, 3)}, A),
        ("1 2 3 / 4 5 6", {"format": "dense"}, [[1, 2, 3], [4, 5, 6]]),
        ("1 2 3 / 4 5 6", {"format": "triplets"}, SPARSE),
        ("1 2 3 / 4 5 6", {"shape": (2, 3)}, [[1, 2, 3], [4, 5, 6]]),
        ("1 2 3 / 4 5 6", {"shape": (4, 5)}, SPARSE),
        ("4 1 0 / 1 4 1 / 0 1 4", {"shape": (3, 3)}, [[4, 1, 0], [1, 4, 1], [0, 1, 4]]),
        ("2 2 2 / 1 1 5 / 2 2 5", {"format": "triplets"}, [[5, 0], [0, 7]]),
        (dense("0,1,2,3", "{}", ","), {"shape": (4, 4)}, DENSE),
        ("1\t1\t1,234 / 2\t2\t5", {"format": "decimal-comma"}, [[1.234, 0], [0, 5]]),
    ],
)
def test_the_error_names_the_option_that_decides(text, options, expected):
    refused(matrix, text, ", line ", "this may be", ", or ", *options)
    assert_array_equal(matrix(text, **options), expected)


@pytest.mark.parametrize(
    "line", ['1,1,"-1,234.5"', "1;1;-1.234,5", "1;1;-1\N{NO-BREAK SPACE}234,5"]
)
def test_thousands_as_a_spreadsheet_shows_them(line):
    assert_array_equal(matrix(line), [[-1234.5]])


def test_the_base_and_the_shape():
    diagonal = "1 1 2 / 2 2 3"
    assert_array_equal(matrix(diagonal), np.diag([2, 3]))
    assert_array_equal(matrix(diagonal, index_base=0), np.diag([0, 2, 3]))
    assert_array_equal(matrix(diagonal, shape=(3, 3)), np.diag([2, 3, 0]))
    assert_array_equal(matrix(f"# rows: 3 / # columns: 3 / {diagonal}"), np.diag([2, 3, 0]))
    assert_array_equal(matrix(triplets("# rows: 5 / # columns: 3", "{i} {j} {v}")), A)
    assert_array_equal(matrix("row;col;value / 1;1;2,5 / 2;2;3"), np.diag([2.5, 3]))
    assert_array_equal(matrix("1 0 2 / 0 0 1", columns=(1, 0, 2)), [[1, 2]])
    refused(matrix, diagonal, "line 2", "shape", shape=(1, 2))
    refused(matrix, "0 0 1 / 1 1 2", "line 1", "index_base", index_base=1)
    refused(matrix, diagonal, "no header", columns=("a", "b", "c"))
    refused(matrix, diagonal, "variable does not apply", variable="A")
    refused(matrix, diagonal, "0 or 1", index_base=2)


@pytest.mark.parametrize(
    "text",
    [
        "np.float64(1.5) / np.float64(-2.5) / 3.0",
        "2D Poisson / 1.5 / \N{MINUS SIGN}2.5 / 3",
        "Load case 2 / 1,5 / -2,5 / 3",
        "1.5;-2.5;3",
        "\t0 / 0\t1.5 / 1\t-2.5 / 2\t3.0",
        "\tload / 0\t1.5 / 1\t-2.5 / 2\t3.0",
        "0\t1.5 / 1\t-2.5 / 2\t3.0",
        ",0 / 0,1.5 / 1,-2.5 / 2,3.0",
        '"x" / "1" 1.5 / "2" -2.5 / "3" 3',
        '"x" / 1,5 / -2,5 / 3',
        "value / (kN) / 1.5 / -2.5 / 3",
        "x,y / 0,1.5 / 1,-2.5 / 2,3",
        ";load / 0;1,5 / 1;-2,5 / 2;3,0",
        "Last / 1,5 / -2,5 / 3,0",
        "#### / # b / #### / 1.5 / -2.5 / 3",
        "     0 / 0  1.5 / 1 -2.5 / 2  3.0",
        "0 / 0,1.5 / 1,-2.5 / 2,3.0",
        '"1",1.5,-2.5,3',
        "id,0,1,2 / 0,1.5,-2.5,3",
        ",Unnamed: 0,P,Q,S / 0,0,1.5,-2.5,3",
        "k,load / 1,1.5 / 2,-2.5 / 3,3",
        "note,value,error / first,1.5,0.1 / ,-2.5,0.1 / 7,3,",
    ],
)
def test_a_vector(text):
    assert_array_equal(vector(text), [1.5, -2.5, 3])


@pytest.mark.parametrize(
    ("text", "cause", "options"),
    [
        ("2 / 1.5 / 2.5", "length", {"shape": 2}),
        ("0 / 1.5 / 2.5", "pandas", {"shape": (2,)}),
        ("0,1.5,2.5", "index", {"shape": 2}),
        ("1,5 / 2,5", "decimal comma", {"format": "decimal-comma"}),
        ("u,w / 7,1.5 / 8,2.5", "one value a line", {"columns": "w"}),
    ],
)
def test_a_doubtful_vector(text, cause, options):
    refused(vector, text, ", line ", cause, *options)
    assert_array_equal(vector(text, **options), [1.5, 2.5])


@pytest.mark.parametrize(
    "text",
    [
        "index,value / 0, / 1,2",
        "value,note / ,lost / 1,x",
        "b / ? / 1",
        "a / ##### / 1",
        "b / 1.5kN / 2",
        "1 / ## / 2",
        "1,fine / ## / 2,fine",
        "node,value / 2,1.5 / 1,2.5",
    ],
)
def test_no_value_of_a_vector_is_dropped_or_misplaced(text):
    refused(vector, text, "line 2")


def test_a_first_number_that_nothing_sets_apart_is_a_value():
    assert_array_equal(vector("0 / 0,25 / 0,5 / 1"), [0, 0.25, 0.5, 1])
    assert_array_equal(vector(",0 / ,3 / ,1"), [0, 3, 1])
    assert_array_equal(vector("0,3,1"), [0, 3, 1])
    assert_array_equal(vector("1 1.5 2.5"), [1, 1.5, 2.5])


def test_the_matrix_settles_a_right_hand_sides_first_line():
    solve = "solve", "gallery:poisson1d:3", "--rhs"
    causes = {"3 / 1 / 2 / 3": "length", "0 / 1 / 2 / 3": "pandas", "1,1,2,3": "index"}
    for text, cause in causes.items():
        assert cause in report(*solve, saved(text), status=2)["error"]
        assert report(*solve, "table", "--vector-shape", 3)["converged"]
    assert report(*solve, saved("0 / 1.5 / 2.5"))["converged"]


def test_the_commands_take_the_options():
    saved(triplets("ja,ia,a", "{j},{i},{v}"), "a.csv")
    saved("u,w / 1,5 / 0,5 / 0,5 / 2,5", "x.csv")
    assert "columns" in report("info", "a.csv", status=2)["error"]
    flags = "--columns", "ia,ja,a", "--index-base", 0, "--shape", "5x4", "--vector-columns", "u"
    assert report("spmv", "a.csv", "x.csv", "-o", "y.npy", *flags)["rows"] == 5
    assert_array_equal(np.load("y.npy"), [0, -3, 0, 1, 0])
    assert report("info", saved("1 2 3 / 4 5 6"), "--format", "dense")["nnz"] == 6
    scipy.io.savemat("a.mat", {"K": np.eye(2), "M": np.eye(3)})
    assert report("solve", "a.mat", "--variable", "M")["rows"] == 3


def test_a_scalar_named_a_is_not_the_matrix():
    scipy.io.savemat("a.mat", {"A": 0.25, "K": sp.csc_array(A), "b": 2.0, "f": np.ones(3)})
    assert_array_equal(warpla.read_matrix("a.mat").to_scipy().toarray(), A)
    assert warpla.read_matrix("a.mat", variable="A").shape == (1, 1)
    assert_array_equal(warpla.read_vector("a.mat"), np.ones(3))
    with pytest.raises(warpla.InputError, match=r'named M.*"K".*variable'):
        warpla.read_matrix("a.mat", variable="M")


@pytest.mark.parametrize(
    ("head", "separator", "end"),
    [("", " ", "\r"), ("2D Poisson\n\n", " ", "\n"), ("", ",", ",,\r\n"), ("", ";", ";\n")],
)
def test_matrix_market_from_a_spreadsheet(head, separator, end):
    text = triplets("%%MatrixMarket matrix coordinate real general / % x / 3 3 5", "{i} {j} {v}")
    assert_array_equal(matrix(head + text.replace(" / ", end).replace(" ", separator)), A)


def test_decimal_commas_in_matrix_market():
    head = "%%MatrixMarket matrix coordinate real general"
    assert_array_equal(matrix(f"{head} / 1\t1\t1 / 1\t1\t-1,5"), [[-1.5]])
    refused(matrix, f"{head} / 1\t1\t1 / 1\t1\t1,234", "line 3", "decimal comma")
    refused(matrix, f'{head} / 1,1,1 / 1,1,"-1,5"', "line 3", "decimal comma")


@pytest.mark.parametrize("text", ["P,Q,S,T / 0,1.5,-2,3,4", "P Q S T / 1 1.5 -2 3 4"])
def test_an_index_that_the_header_hides_is_not_taken_for_a_value(text):
    refused(vector, text, "line 1", "counts the lines")


def test_an_empty_first_column_is_a_margin_only_beside_a_square_or_a_given_shape():
    assert_array_equal(matrix(",1.5,2 / ,3,4"), [[1.5, 2], [3, 4]])
    for text in ",1.5,2 / ,3,4 / ,5,6.5", ",1.5 / ,2.5":
        with pytest.raises(warpla.InputError, match=r"margin.*left empty.*shape"):
            matrix(text)
    assert matrix(",1.5,2 / ,3,4 / ,5,6.5", shape=(3, 2)).shape == (3, 2)
