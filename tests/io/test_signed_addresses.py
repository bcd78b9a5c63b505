"""A signed address is read whole, and shown without its signature."""

import io
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl
import pytest

import evenhand as eh

LOG = pl.DataFrame({"user": [1, 1, 2, 2, 3, None], "item": [1, 2, 1, 3, 2, 1], "rating": [5, 1, 4, 2, 3, 3]})
SIGNATURE = "Credential=kumquat/a.b&Signature=kumquat%2F" + "kumquat" * 50


@pytest.fixture
def signed(tmp_path, monkeypatch):
    """Gives the address of a file on loopback. Like S3, the server repeats a request that it refuses."""
    parquet = io.BytesIO()
    LOG.write_parquet(parquet)
    files = {
        "/log.csv": LOG.write_csv().encode(),
        "/log.parquet": parquet.getvalue(),
        "/log.jsonl": LOG.write_ndjson().encode(),
        "/scores.csv": LOG.drop_nulls().rename({"rating": "score"}).write_csv().encode(),
        "/odd.csv": b"user,item,rating\n1,2,3\n1,3,good\n",
        "/bare.csv": b"1,2,3\n1,3,4\n",
        "/odd.parquet": b"not Parquet at all",
    }

    class Files(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            whole = files.get(address.path) if address.query == SIGNATURE else None
            if whole is None:
                body = f"<Provided>{address.query}</Provided>".encode()
                self.send_response(403)
            else:
                first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
                start = int(first) if first else max(len(whole) - int(last), 0)
                body = whole[start : int(last) + 1 if first and last else None]
                self.send_response(206 if "Range" in self.headers else 200)
                self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(whole)}")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield lambda name: f"http://ann:kumquat@127.0.0.1:{server.server_port}/{name}?{SIGNATURE}"
        server.shutdown()


@pytest.mark.parametrize("name", ["log.csv", "log.parquet", "log.jsonl"])
def test_no_result_holds_it(run, signed, name):
    outcomes = [
        run("audit", signed(name), "--out", "audit.html", "--json"),
        run("fit", signed(name), "--method", "naive", "--out", "model", "--json"),
        run("score", "model", signed("scores.csv"), "--out", "scores.csv"),
        run("evaluate", signed(name), "--scores", signed("scores.csv"), "--json"),
    ]
    assert [one.code for one in outcomes] == [0, 0, 0, 0]
    assert name in outcomes[0].json["log"]["notes"][0]  # where the row with no user is
    assert not any("kumquat" in one.out + one.err for one in outcomes)
    assert not any(b"kumquat" in file.read_bytes() for file in Path().rglob("*.*"))


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["refused.csv"], "status 403"),
        (["refused.parquet"], "status 403"),
        (["refused.jsonl"], "status 403"),
        (["refused.arrow"], "status 403"),
        (["odd.parquet"], "Could not read"),
        (["log.csv", "odd.csv"], "odd.csv, line 3"),
        (["log.csv", "bare.csv"], "must all have a header"),
    ],
)
def test_no_error_holds_it(run, signed, names, cause):
    addresses = list(map(signed, names))
    with pytest.raises(eh.InputError, match=cause) as caught:
        eh.read(addresses)
    assert "kumquat" not in "".join(traceback.format_exception(caught.value))
    assert "kumquat" not in run("audit", *addresses).err
