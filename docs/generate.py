"""Write the two reference pages from the code: `make docs`."""

import inspect
import re
from pathlib import Path

import typer

import evenhand as eh
from evenhand.cli import application
from evenhand.kernels.graph.node2vec import Node2Vec
from evenhand.model.registry import methods as registered

FUNCTIONS = (
    "read audit sample fit refit evaluate report load export split weights position_curve node2vec "
    "feedback_loop on_cluster"
)
GROUP_FUNCTIONS = "plan", "plan_many", "assess", "broken_promises"
NOTICE = "Written from the code by `make docs`."


def cell(text):
    return " ".join(str(text).split()).replace("|", r"\|")


def prose(thing):
    """A docstring as Markdown, without its examples."""
    text, _, arguments = (inspect.getdoc(thing) or "").partition(">>>")[0].partition("Args:")
    bullets = re.findall(r"^    (\w+): (.*?)(?=^    \w+: |\Z)", arguments, re.M | re.S)
    return "\n\n".join(
        filter(None, [text.strip(), "\n".join(f"- `{name}`: {cell(says)}" for name, says in bullets)])
    )


def call(name, function):
    signature = inspect.signature(function)
    bare = [one.replace(annotation=one.empty) for one in signature.parameters.values() if one.name != "self"]
    return f"### `{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}`\n\n{prose(function)}"


def members(kind, *names):
    own = {name: inspect.getattr_static(kind, name) for name in names}
    return [
        call(f"{kind.__name__}.{name}", member)
        if inspect.isfunction(member)
        else f"### `{kind.__name__}.{name}`\n\n{prose(member)}"
        for name, member in own.items()
    ]


def settings(title, kind, shared=None):
    """With the settings that differ from those of `shared`."""
    known = {name: field.default for name, field in shared.model_fields.items()} if shared else {}
    fields = {
        name: field for name, field in kind.model_fields.items() if known.get(name, ...) != field.default
    }
    rows = [
        f"| `{name}` | {'' if field.is_required() else f'`{field.default!r}`'} | {cell(field.description or '')} |"
        for name, field in fields.items()
    ]
    table = "\n".join(["| Setting | Default | Meaning |", "| --- | --- | --- |", *rows]) if rows else ""
    return "\n\n".join(filter(None, [f"### {title}", prose(kind) if kind.__doc__ else "", table]))


def api():
    factor, click = eh.Position.__base__, eh.PAL.__base__
    methods = [settings("All methods", eh.Method)]
    methods += [
        settings("All factor methods", factor, eh.Method),
        settings("All click models", click, eh.Method),
    ]
    for kind in (kind for kind in registered().values() if kind.__module__.startswith("evenhand.")):
        methods.append(settings(f"`{kind.__name__}`", kind, factor if issubclass(kind, factor) else click))
    methods += [
        settings(f"`{kind.__name__}`", kind, eh.Method) for kind in (eh.Estimator, eh.Average, eh.TwoStage)
    ]
    model = "score recommend recommend_batches similar fold_in with_newcomers uncertainty"
    model += " explain habits reranked details save"
    sections = {
        "Functions": [
            *(call(f"eh.{name}", getattr(eh, name)) for name in FUNCTIONS.split()),
            settings("`Node2Vec`", Node2Vec),
        ],
        "Results": [
            prose(eh.Model),
            *members(eh.Model, *model.split()),
            *members(eh.Study, "verdict", "audit"),
            *members(eh.Evaluation, "get"),
            *members(eh.Log, "to_frame"),
        ],
        "Methods": [*members(eh.Method, "fit"), *methods],
        "Methods of your own": [
            *members(eh.Method, "fit_scorer", "variants", "suits", "check", "uses_sample", "runs_on_shards"),
            *members(eh.PreparedLog, "rows", "weights", "propensities", "curve", "examination"),
            *members(eh.Scorer, "score", "state"),
            *members(eh.BatchScorer, "score_pairs", "score_table", "top", "reindexed"),
            *(call(f"eh.{name}", getattr(eh, name)) for name in ("register", "check_method")),
        ],
        "Groups": [
            *(call(f"eh.group.{name}", getattr(eh.group, name)) for name in GROUP_FUNCTIONS),
            *members(
                eh.group.Plan, "items", "slots", "members", "options", "extra", "cost", "promise", "summary"
            ),
            *members(eh.group.Ledger, "record", "feedback", "status"),
            *(settings(f"Rule `{name}`", rule) for name, rule in eh.group.RULES.items() if rule.model_fields),
        ],
    }
    intro = f"{NOTICE} Faults of the input raise `eh.InputError`. Rows that are left out warn with `eh.DataWarning`."
    intro += " `eh.metrics` and `eh.estimators` hold the pure functions behind `evaluate`."
    return (
        "\n\n".join(
            [
                "# Python reference",
                intro,
                *(p for title, parts in sections.items() for p in (f"## {title}", *parts)),
            ]
        )
        + "\n"
    )


def cli():
    parts = [
        "# Command reference",
        f"{NOTICE} Results go to standard output, and all else to standard error. Bad input exits with 2.",
        "`evenhand --plugin MODULE COMMAND` first imports a module or file with [methods of your own](extending.md).",
    ]
    for name, command in typer.main.get_command(application()).commands.items():
        rows = []
        for one in command.params:
            words = ", ".join([*one.opts, *one.secondary_opts]) if one.param_type_name == "option" else ""
            default = f" Default: `{one.default}`." if one.default else ""
            rows.append(f"| `{cell(f'{words} {one.metavar or str()}')}` | {cell(one.help)}{default} |")
        parts += [
            f"## `evenhand {name}`",
            command.help,
            "\n".join(["| Argument | Meaning |", "| --- | --- |", *rows]),
        ]
    return "\n\n".join(parts) + "\n"


PAGES = {"api.md": api, "cli.md": cli}

if __name__ == "__main__":
    for page, write in PAGES.items():
        Path(__file__).with_name(page).write_text(write(), encoding="utf-8")
