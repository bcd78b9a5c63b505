"""TREC's two layouts, which have no header: judgements (qrels) and runs.

A judgement is a line of query, iteration, document and grade.
A run has lines of query, Q0, document, rank, score and tag. As in trec_eval, only the score gives the order.
"""

from collections.abc import Callable, Collection

import polars as pl

from evenhand.errors import InputError

JUDGEMENTS = ("qid", "iteration", "doc", "relevance")
RUN = ("qid", "iteration", "doc", "rank", "score", "tag")
RUN_COLUMNS = ["qid", "doc", "score"]  # those that are kept
DOCUMENTS_PER_ROUND = 10  # at least, where the iteration counts the rounds of judging

_FIELDS = pl.col("line").str.extract_all(r"\S+")
_IS_DATA = pl.col("line").str.contains(r"^\s*[^#\s]")


def read_trec(
    head: str, all_lines: Callable[[], pl.Series], where: str, expected: Collection[str]
) -> pl.DataFrame | None:
    """The columns qid, doc, and relevance or score, with a row for each line. None for any other kind of file.

    `head` is the start of the file. `expected` are the names that the user gave to columns.
    """
    lines = head.splitlines()
    if len(lines) > 1 and not head.endswith("\n"):
        lines.pop()  # it may be cut short
    layout = _layout(lines[:1000])
    if layout is None:
        return None
    if layout == JUDGEMENTS and any(name.isdecimal() for name in expected):
        return None  # the user has said by number what each column is
    fields = all_lines().to_frame("line").select(pl.when(_IS_DATA).then(_FIELDS)).to_series()
    frame = pl.DataFrame({name: fields.list.get(n, null_on_oob=True) for n, name in enumerate(layout)})
    # A log that is sorted by item starts out as judgements do, so the whole file must agree.
    if layout == JUDGEMENTS and not _are_iterations(frame.drop_nulls()):
        return None
    faulty = fields.list.len() != len(layout)
    if faulty.any():
        what = "query, Q0, document, rank, score and tag"
        if layout == JUDGEMENTS:
            what = "query, iteration, document and grade"
        raise InputError(
            f"{where}, line {faulty.arg_true()[0] + 1}: in this TREC file, each line needs its {what}, "
            "with spaces or tabs between them and none within them."
        )
    return frame.drop("iteration", "rank", "tag", strict=False)


def name_in_run(name: str, names: list[str]) -> str:
    """A run has no header, so the user may call its score by the field's number. `names` are the table's columns."""
    is_run = names == RUN_COLUMNS
    return "score" if is_run and name == str(RUN.index("score") + 1) else name


def _layout(lines: list[str]) -> tuple[str, ...] | None:
    rows = [line.split() for line in lines if line.strip() and not line.lstrip().startswith("#")]
    width = len(rows[0]) if rows else 0
    if width not in (len(JUDGEMENTS), len(RUN)):
        return None
    layout = JUDGEMENTS if width == len(JUDGEMENTS) else RUN
    whole = [row for row in rows if len(row) == width]
    frame = pl.DataFrame(whole, dict.fromkeys(layout, pl.String), orient="row")
    if len(whole) < len(rows) / 2 or not _all_match(frame["iteration"], r"[Qq]?\d+(\.\d+)?"):
        return None
    if layout == JUDGEMENTS:
        # One faulty grade is reported when it is read. But the first line may be a header.
        is_grade = frame["relevance"].str.contains(r"^[-+]?\d{1,2}(\.0+)?$")
        fits = is_grade[0] and is_grade.sum() > len(frame) / 2 and _are_iterations(frame)
    else:
        is_one_run = _all_match(frame["iteration"], "0") and frame["tag"].n_unique() == 1
        fits = _all_match(frame["iteration"], "[Qq]0") or (is_one_run and _all_match(frame["rank"], r"\d+"))
    return layout if fits else None


def _are_iterations(frame: pl.DataFrame) -> bool:
    """Whether the second field says too little to be a log's item, and the third enough to be a document."""
    rounds = frame["iteration"].n_unique()
    if rounds == 1:
        return frame["iteration"][0].upper() in ("0", "Q0") or frame["doc"].n_unique() > DOCUMENTS_PER_ROUND
    are_numbers = frame["doc"].cast(pl.Float64, strict=False).null_count() == 0
    are_dates = _all_match(frame["doc"], r"\d+[-/.]\d+[-/.]\d+\S*")
    return not (are_numbers or are_dates) and frame["doc"].n_unique() > DOCUMENTS_PER_ROUND * rounds


def _all_match(cells: pl.Series, pattern: str) -> bool:
    return cells.str.contains(f"^(?:{pattern})$").all()
