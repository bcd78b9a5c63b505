from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from evenhand.cli import options as o
from evenhand.cli.terminal import remark, say, show_json
from evenhand.errors import InputError, command

GRACE_SECONDS = 3  # for the requests in hand, once the service is told to stop
STORE = Path("evenhand-log.db")
LEDGER = Path("evenhand-ledger.db")


def serve(
    model: Annotated[
        Path | None, Argument(metavar="[MODEL]", help="With none, groups type their own options.")
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any but this machine's own needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    token: Annotated[
        str | None, Option(envvar="EVENHAND_TOKEN", metavar="SECRET", help="Better set as EVENHAND_TOKEN.")
    ] = None,
    explore: o.Explore = 0.0,
    store: Annotated[Path, Option(metavar="FILE", help="For explored lists, clicks and guests.")] = STORE,
    ledger: Annotated[Path, Option(metavar="FILE", help="For the groups' outings.")] = LEDGER,
) -> None:
    """Serve a model over HTTP, with a page on which groups choose."""
    import gc
    import socket
    import warnings

    from evenhand.errors import DataWarning
    from evenhand.progress import listening

    try:
        import uvicorn

        from evenhand.serve.app import create_app
        from evenhand.serve.guard import LOOPBACK
    except ModuleNotFoundError as error:
        raise InputError(
            "The service needs FastAPI. In Evenhand's folder, run: pip install '.[serve]'"
        ) from error

    if host not in LOOPBACK and not token:
        raise InputError(
            f"Others could reach {host}, so it needs a token. Set EVENHAND_TOKEN to a long secret."
        )
    warnings.simplefilter("ignore", DataWarning)
    with (
        listening(None),
        socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        ) as listener,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
        app = create_app(model, store, ledger, explore=explore, token=token or None)
        remark(f"Serving on http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        config = uvicorn.Config(
            app,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        gc.freeze()  # or each full collection would walk every imported module, and stall requests for 0.1 s
        gc.set_threshold(700)
        uvicorn.Server(config).run([listener])


def collect(
    out: Annotated[Path, Option(metavar="DIR", help="The folder for log.csv and random.csv.")],
    store: Annotated[Path, Argument(metavar="[STORE]", help="The service's file.")] = STORE,
    settle: Annotated[
        float, Option(min=0, metavar="SECONDS", help="Skip lists so new that clicks may yet come.")
    ] = 0,
    prune: Annotated[bool, Option("--prune", help="Then delete the exported lists from the store.")] = False,
    as_json: o.Json = False,
) -> None:
    """Export what the service explored, as a log and a random sample."""
    from evenhand.serve import collecting

    counts = collecting.collect(store, out, settle, prune)
    if as_json:
        return show_json(counts)
    pruned = f" Pruned {counts['pruned']:,} lists." if prune else ""
    update = command("evenhand", "update", "model", out / "log.csv")
    return say(
        f"Wrote {counts['log']:,} impressions, {counts['random']:,} of them random.{pruned}\nNext: {update}"
    )
