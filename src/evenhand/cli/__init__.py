"""The command line: parse, call, show. Heavy imports wait inside the commands, so that --help is instant."""

import os
import sys
import warnings
from typing import Annotated, Any

import typer

from evenhand import __version__
from evenhand.cli import audit, demo, evaluate, fit, group, predict, serve, simulate
from evenhand.cli.terminal import progress_bars, remark
from evenhand.errors import DataWarning, InputError

app = typer.Typer(
    no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
for command in (
    demo.demo,
    audit.audit,
    fit.fit,
    predict.score,
    predict.recommend,
    evaluate.evaluate,
    evaluate.weights,
    simulate.simulate,
    predict.export,
    group.group,
    group.ledger,
    group.rules,
    serve.serve,
    serve.collect,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _evenhand(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Debiased and fair recommendation from biased logs. Start with: evenhand demo"""
    if version:
        print(__version__)
        raise typer.Exit


def main(arguments: list[str] | None = None) -> None:
    """Faults of the input exit with 2 and one message."""

    def show(message: Any, *_: Any, **__: Any) -> None:
        remark(f"Warning: {message}")

    try:
        with warnings.catch_warnings(), progress_bars():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = show
            app(arguments, prog_name="evenhand")
    except InputError as error:
        remark(f"Error: {error}")
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        remark(f"Error: {error.strerror or error}{f': {error.filename}' if error.filename else ''}.")
        sys.exit(2)
