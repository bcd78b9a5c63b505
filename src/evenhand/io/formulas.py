"""Text in CSV that a spreadsheet would run as a formula."""

import polars as pl

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^\s*[-+]([0-9.,]*[0-9][0-9.,]*([eE][-+]?[0-9]+)?%?|inf)\s*$"


def defused(column: pl.Series) -> pl.Series:
    """With an apostrophe before each such cell. A number stays as it is, even one held as text."""
    if not isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum):
        return column
    text = column.cast(pl.String)
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return ("'" + text).zip_with(runs, text).alias(column.name) if runs.any() else column
