"""The command line: parse, call, show. Heavy imports wait inside the commands, so that --help is instant."""

import gc
import os
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any

import typer

from evenhand import __version__
from evenhand.addresses import cause_of, shown, without_secrets
from evenhand.cli import audit, demo, evaluate, fit, forget, group, predict, serve, simulate, update
from evenhand.cli.outputs import guarded
from evenhand.cli.plugins import import_plugin, moved_to_front
from evenhand.cli.tables import reads_tables
from evenhand.cli.terminal import progress_bars, remark
from evenhand.errors import DataWarning, InputError

COMMANDS: tuple[Callable[..., None], ...] = (
    demo.demo,
    audit.audit,
    audit.sample,
    fit.fit,
    update.update,
    forget.forget,
    predict.score,
    predict.recommend,
    evaluate.evaluate,
    evaluate.weights,
    group.group,
    group.ledger,
    group.rules,
    simulate.simulate,
    predict.export,
    serve.serve,
    serve.collect,
)
_READ_NO_TABLES = (demo.demo, forget.forget, group.ledger, predict.export, serve.serve, serve.collect)


def application(first_word: str = "") -> typer.Typer:
    """With only the command that was named, if one was: building them all would slow every start."""
    app = typer.Typer(
        no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
    )
    app.callback(invoke_without_command=True)(_evenhand)
    for command in [one for one in COMMANDS if one.__name__ == first_word] or COMMANDS:
        app.command()(guarded(command if command in _READ_NO_TABLES else reads_tables(command)))
    return app


def _evenhand(
    version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False,
    plugins: Annotated[
        list[str] | None,
        typer.Option(
            "--plugin",
            metavar="MODULE",
            help="Import this module or .py file first, for methods of your own.",
        ),
    ] = None,
) -> None:
    """Debiased and fair recommendation from biased logs. Start with: evenhand demo"""
    if version:
        print(__version__)
        raise typer.Exit
    for plugin in plugins or ():
        import_plugin(plugin)


def main() -> None:
    gc.set_threshold(
        100_000
    )  # collecting during imports, and again at exit, takes a fifth of a short command
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()


def run(arguments: list[str]) -> None:
    """Faults of the input exit with 2 and one message."""

    def show(message: Any, *_: Any, **__: Any) -> None:
        remark(without_secrets(f"Warning: {message}"))

    arguments = moved_to_front(arguments)
    try:
        with warnings.catch_warnings(), progress_bars():
            warnings.simplefilter("always", DataWarning)
            warnings.showwarning = show
            application(*arguments[:1])(arguments, prog_name="evenhand")
    except InputError as error:
        remark(f"Error: {error}")
        sys.exit(2)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        file = f": {shown(error.filename)}" if error.filename else ""
        remark(f"Error: {error.strerror or cause_of(error)}{file}.")
        sys.exit(2)
