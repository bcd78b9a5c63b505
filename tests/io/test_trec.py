"""TREC's layouts are known by their content, and logs that resemble them are not mistaken for them."""

import gzip

import pytest

import evenhand as eh
from evenhand.io.table import open_table

ROLES = {"item": "doc", "outcome": "relevance", "list": "qid"}


@pytest.mark.parametrize(
    "text",
    [
        "007 0 a 2\n007 0 b 0\n7 0 a 1\n",
        "007\t0\ta\t2\r\n007\t0\tb\t0\r\n7\t0\ta\t1",
        "\ufeff# judged in May\n007  Q0\ta 2\n\n 007 Q0 b   0 \n7 Q0 a 1\n",
    ],
)
@pytest.mark.parametrize("name", ["qrels", "data.csv", "judged.tsv.gz"])
def test_judgements_are_read_whatever_their_name_and_spacing(write, text, name):
    log = eh.read(write(gzip.compress(text.encode()) if name.endswith(".gz") else text, name))
    assert log.columns == ROLES
    assert log.to_frame().select("list", "item", "outcome").rows() == [
        ("007", "a", 2),
        ("007", "b", 0),
        ("7", "a", 1),
    ]


def test_the_iteration_may_count_rounds_of_judging(write):
    text = "".join(f"{n % 3} {(0.5, 1, 1.5)[n // 20]} doc{n} {n % 2}\n" for n in range(60))
    assert eh.read(write(text)).columns == ROLES


@pytest.mark.parametrize("second", ["Q0", "0"])
def test_a_run_keeps_ids_with_commas_and_quotes(write, second):
    table = open_table(write(f'1 {second} a,"b 1 -1e-3 x\n1 {second} c::d 2 -2 x\n'), "the scores")
    assert table.load().rows() == [("1", 'a,"b', "-1e-3"), ("1", "c::d", "-2")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 0 a 1\n\n1 0 b 0\n1 0 c\n", "line 4: in this TREC file, each line needs its query, iteration"),
        ("1 0 a 1\n\n1 0 b 0\n1 0 c high\n", "line 4"),
    ],
)
def test_a_fault_is_given_its_line(write, text, message):
    with pytest.raises(eh.InputError, match=message):
        eh.read(write(text))


def test_a_fault_in_a_run_is_given_its_line(write):
    scores = write("1 Q0 a 1 2.5 x\n\n1 Q0 b 2 high x\n", "run")
    with pytest.raises(eh.InputError, match="line 3"):
        eh.evaluate(scores, write("1 0 a 1\n1 0 b 0\n"))


@pytest.mark.parametrize(
    "lines",
    [
        ["1 0 5 881250949", "2 0 3 881250950"],
        ["1 7 5 1", "2 8 3 0", "3 9 4 1"],
        [f"{n} {n % 2} view 1" for n in range(50)],
        ["user item rating seen", "1 0 5 1", "2 0 3 1"],
        [f"{n} {n // 10_000} {n % 5} 1" for n in range(20_000)],  # sorted by item
    ],
)
def test_other_tables_of_four_columns_are_no_judgements(write, lines):
    assert "qid" not in open_table(write("\n".join(lines)), "the log").names


def test_a_run_is_not_taken_for_judgements(write):
    with pytest.raises(eh.InputError, match="Give the qrels as the log"):
        eh.read(write("q1 Q0 d1 1 2.5 mine\nq1 Q0 d2 2 1.5 mine\n", "a.run"))
