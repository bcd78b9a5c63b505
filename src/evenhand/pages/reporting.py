"""`report`: one HTML file that opens offline, with three plain sentences first."""

from dataclasses import dataclass
from datetime import date
from functools import cache
from html import escape
from os import PathLike
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from evenhand import __version__
from evenhand.biases.auditing import Audit
from evenhand.data.audience import Audience
from evenhand.errors import InputError, counted, joined
from evenhand.evaluation.results import Evaluation
from evenhand.group.plans import Plan
from evenhand.io.model_files import REPORT, model_files
from evenhand.io.writing import replacing
from evenhand.pages import figures
from evenhand.selection.study import Study
from evenhand.summaries import terms
from evenhand.summaries.audits import of_audit
from evenhand.summaries.evaluations import of_evaluation
from evenhand.summaries.examples import examples
from evenhand.summaries.plans import of_plan
from evenhand.summaries.studies import of_study
from evenhand.summaries.summary import Summary
from evenhand.summaries.treatments import treatment

Result = Audit | Study | Plan | Evaluation


@dataclass(frozen=True)
class Simulation:
    about: str
    grades: dict[str, tuple[float, float]]  # each model's typical error and lift, against the truth


def report(result: Result, path: str | PathLike[str]) -> None:
    """Write an audit, a study, an evaluation or a group's plan as a page."""
    write_page(result, Path(path))


def write_page(result: Result, path: Path, **known: Any) -> None:
    page = render(result, **known)
    # Saving a model removes its old report, which leaves the place free for its study's.
    for_model = isinstance(result, Study) and path.resolve().name == REPORT and not path.exists()
    # A report tells of the log, so in a model's folder it is as private as the model.
    like = model_files(path.resolve().parent)
    with replacing(path, like, audience=_audience(result), for_model=for_model) as draft:
        draft.write_text(page, encoding="utf-8")


def _audience(result: Result) -> Audience:
    if isinstance(result, Plan):
        return result.audience
    if isinstance(result, Evaluation):
        return result.provenance.audience
    return result.log.provenance.audience


def render(result: Result, summary: Summary | None = None, simulation: Simulation | None = None) -> str:
    """A command gives the `summary` if it knows more than the result does, such as where the model was saved."""
    if not isinstance(result, Result):
        raise InputError(
            f"A report needs the result of audit, fit, evaluate or group.plan, not {type(result).__name__}."
        )
    template, parts = _parts(result, summary)
    parts |= {"simulation": simulation, "terms": terms}
    today = date.today()
    return (
        _templates()
        .get_template(f"{template}.html")
        .render(parts, today=f"{today.day} {today:%B %Y}", version=__version__)
    )


def _parts(result: Result, summary: Summary | None) -> tuple[str, dict[str, Any]]:
    if isinstance(result, Plan):
        names = result.preferences.names
        title = f"A list for {joined(names) if len(names) <= 4 else counted(len(names), 'member')}"
        return "plan", {
            "title": title,
            "summary": summary or of_plan(result),
            "plan": result,
            "charts": {"plan": figures.of_plan(result)},
        }
    if isinstance(result, Evaluation):
        parts = {
            "title": f"Evaluation on {result.provenance.name}",
            "summary": of_evaluation(result),
            "evaluation": result,
        }
        return "evaluation", parts | {"charts": {"evaluation": figures.of_evaluation(result)}}
    audit = result.audit if isinstance(result, Study) else result
    lists, name = audit.recommendations, audit.log.provenance.name
    charts = {"audit": list(figures.of_audit(audit)), "lists": list(figures.of_lists(lists)) if lists else []}
    parts = {"audit": audit, "charts": charts, "study": None, "treatments": {}}
    if isinstance(result, Audit):
        return "audit", parts | {"title": f"Biases in {name}", "summary": of_audit(audit)}
    charts["study"], summary = list(figures.of_study(result)), summary or of_study(result)
    return "study", parts | {
        "title": f"A model of {name}",
        "summary": summary,
        "study": result,
        "compared": dict.fromkeys(
            [*(one.method for one in result.candidates), *(result.lists.figures if result.lists else ())]
        ),
        "treatments": {
            one.bias: treatment(result, one.bias, summary.command) for one in audit.of_status("found")
        },
        "examples": examples(result.model, audit.log),
    }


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
    templates.filters["counted"] = counted
    return templates
