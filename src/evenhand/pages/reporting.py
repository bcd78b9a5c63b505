"""`report`: one HTML file that opens offline, with the verdict first."""

from functools import cache
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand import __version__
from evenhand.biases.auditing import Audit
from evenhand.errors import InputError
from evenhand.evaluation.results import Evaluation
from evenhand.group.plans import Plan
from evenhand.io.model_files import REPORT, model_files
from evenhand.io.writing import replacing
from evenhand.pages import figures
from evenhand.selection.study import Study

Result = Audit | Study | Plan | Evaluation


def report(result: Result, path: str | PathLike[str]) -> None:
    """Write an audit, a study, an evaluation or a group's plan as a page."""
    page, path = render(result), Path(path)
    # Saving a model removes its old report, which leaves the place free for its study's.
    for_model = isinstance(result, Study) and path.resolve().name == REPORT and not path.exists()
    # A report tells of the log, so in a model's folder it is as private as the model.
    with replacing(path, like=model_files(path.resolve().parent), for_model=for_model) as draft:
        draft.write_text(page, encoding="utf-8")


def render(result: Result) -> str:
    if not isinstance(result, Result):
        raise InputError(
            f"A report needs the result of audit, fit, evaluate or group.plan, not {type(result).__name__}."
        )
    parts: dict[str, Any] = dict.fromkeys(("study", "audit", "lists", "plan", "evaluation"))
    charts = {}
    if isinstance(result, Study):
        parts["study"], charts["study"] = result, list(figures.of_study(result))
    if isinstance(result, Study | Audit):
        audit = result.audit if isinstance(result, Study) else result
        parts["audit"], parts["lists"], charts["audit"] = (
            audit,
            audit.recommendations,
            list(figures.of_audit(audit)),
        )
        charts["lists"] = list(figures.of_lists(audit.recommendations)) if audit.recommendations else []
    elif isinstance(result, Plan):
        parts["plan"], charts["plan"] = result, list(figures.of_plan(result))
    else:
        parts["evaluation"] = result
    return _templates().get_template("report.html").render(parts, charts=charts, version=__version__)


def for_notebook(result: Result) -> str:
    """In a frame of its own, so that the page's styles and the notebook's leave each other alone."""
    style = "width:100%;height:640px;border:0"
    return f'<iframe sandbox title="Evenhand" style="{style}" srcdoc="{escape(render(result))}"></iframe>'


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("evenhand.pages"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["as"] = lambda value, style: (
        "" if value is None or value != value else format(value, style)
    )
    return templates
