from pathlib import Path
from typing import Annotated

from typer import Option

from evenhand.cli import options as o
from evenhand.cli.tables import Tables
from evenhand.cli.terminal import remark, say, show_json, show_table, write_report


def audit(
    tables: Tables,
    model: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also audit what this model recommends.")
    ] = None,
    k: o.Length = 10,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write a report, ending in .html.")] = None,
    as_json: o.Json = False,
) -> None:
    """Find which biases are in a log, and how large they are."""
    from evenhand.biases import auditing
    from evenhand.model.loading import load_to_answer
    from evenhand.summaries.audits import of_audit
    from evenhand.summaries.terms import BIASES

    o.check_report(out)
    loaded = load_to_answer(model) if model else None
    result = auditing.audit(tables.read(loaded.schema if loaded else None), loaded, k=k)
    write_report(result, out)
    summary = of_audit(result)
    if as_json:
        return show_json(result.to_dict() | {"summary": summary.to_dict()})
    say(str(summary))
    for status, label in (("found", "FOUND"), ("absent", "ruled out"), ("unknown", "unknown")):
        for finding in result.of_status(status):
            size = f", {finding.magnitude}" if finding.magnitude else ""
            say(f"\n{finding.bias}: {label}{size}\n  {finding.sentence}\n  ({BIASES[finding.bias]})")
            if status == "unknown":
                say(f"  To find out: {finding.collect}")
    if lists := result.recommendations:
        say(
            f"\nThe model's top {lists.k} are {lists.amplification:.2f} times as popular as the log's items. "
            f"{lists.coverage:.0%} of all items are in some list, and {lists.long_tail_share:.0%} of the slots go to "
            "the long tail, outside the most popular fifth. "
            f"{f'Errors are from {lists.error_from}.' if lists.error_from else ''}"
        )
        for table in filter(None, (lists.by_cohort, lists.by_category)):
            say()
            show_table([key.replace("_", " ") for key in table[0]], [list(row.values()) for row in table])
    return None if out else remark("\nFor a page to share, add --out report.html")


def sample(
    tables: Tables,
    precision: Annotated[
        float | None,
        Option(metavar="X", help="How far the mean may be off: 0.1 stars, or a click rate of 0.005."),
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="Write the pairs to ask about.")] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="For the pairs. By default, fresh.")] = None,
    as_json: o.Json = False,
) -> None:
    """Say how many random rows would settle the question, and draw the pairs to ask about."""
    from evenhand.biases import sampling
    from evenhand.errors import InputError, counted
    from evenhand.io.writing import write_table

    if out is not None and out.exists():
        raise InputError(f"{out} exists, and may hold answers. Write the new pairs to another file.")
    log = tables.read()
    drawn = sampling.sample(log, precision=precision, seed=seed)
    is_written = out is not None and drawn.rows > 0
    if out is not None and is_written:
        write_table(drawn.pairs, out)
    if as_json:
        return show_json(
            {"rows": drawn.rows, "precision": drawn.precision, "out": str(out) if is_written else None}
        )
    say(str(drawn))
    if not is_written:
        return say("To draw the pairs to ask about, add --out ask.csv") if drawn.rows else None
    if log.anonymous:
        return say(
            f"Wrote {counted(drawn.rows, 'item')} to {out}. Put each into one real list, and fill in "
            "whether it was clicked. "
            "The service does that for you with --explore."
        )
    is_rated = log.schema.has_ratings or log.schema.threshold is not None
    answer = "their rating" if is_rated else "1 for a click or a like, and 0 for none"
    say(
        f"Wrote {counted(drawn.rows, 'pair')} to {out}. Show each to its user, and fill in {answer} under "
        f"{drawn.pairs.columns[-1]!r}. If people skip what they dislike, the answers are no longer random."
    )
    if log.random:
        return say("Then add its rows to your random sample.")
    return say(f"Then: {log.provenance.fit('--random', str(out))}")
