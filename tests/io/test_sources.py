"""Files, folders, frames, databases and object stores."""

import sqlite3
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.sparse import csr_matrix

import evenhand as eh
from evenhand.io import text
from evenhand.io.writing import write_table

ROWS = [("ida", "kite", 5), ("ida", "tide", 3), ("omar", "kite", 4), ("wen", "moth", 2)]
FRAME = pl.DataFrame(ROWS, ["user", "item", "rating"], orient="row")


def rows_of(source, **options):
    return eh.read(source, **options).to_frame().select("user", "item", "outcome").rows()


def put(frame, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    frame.write_parquet(path)


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("quotes", ["always", "non_numeric"])
def test_quoted_fields(write, separator, quotes):
    items = pl.DataFrame({"item": ["kite", "tide"], "title": ['Red; "Kite", | too', "Low Tide"]})
    log, items = (
        write(one.write_csv(separator=separator, quote_style=quotes), f"{len(one)}.csv")
        for one in (FRAME, items)
    )
    assert rows_of(log) == ROWS
    assert eh.read(log, items=items).item_profiles.frame["title"].drop_nulls()[0] == 'Red; "Kite", | too'


@pytest.mark.parametrize("before", [0, 500])
def test_a_lone_quote_in_a_tsv_is_text(write, before):
    content = (
        "user\titem\trating\n"
        + "".join(f"{n}\tx\t1\n" for n in range(before))
        + 'a\t12" single\t3\nb\tx\t4\n'
    )
    assert rows_of(write(content, "log.tsv"))[-2:] == [("a", '12" single', 3), ("b", "x", 4)]


def test_typed_headers_and_json_lines_named_json(write):
    assert (
        rows_of(write(FRAME.rename(lambda name: f"{name}:token").write_csv(separator="\t"), "log.inter"))
        == ROWS
    )
    assert rows_of(write(FRAME.write_ndjson(), "log.json")) == ROWS


@pytest.mark.parametrize(
    ("encoding", "user", "item"),
    [
        ("shift_jis", "田中", "千と千尋の神隠し"),
        ("cp1251", "Иван", "Сталкер"),
        ("big5", "陳大文", "臥虎藏龍"),
    ],
)
def test_more_encodings_are_read_and_named(write, encoding, user, item):
    with pytest.warns(eh.DataWarning, match="--encoding"):
        assert rows_of(write(f"user,item,rating\n{user},{item},5\n".encode(encoding))) == [(user, item, 5)]


def test_the_options_overrule_and_leave_other_tables_alone(write):
    log = write("user|item|rating\nŁukasz, a, b|ż, y, x|5\n".encode("cp1250"))
    items = write('item,title\n"ż, y, x",Żółw\n', "items.csv")
    log = eh.read(log, items=items, separator="|", encoding="cp1250")
    assert (log.users.ids[0], log.item_profiles.frame["title"][0]) == ("Łukasz, a, b", "Żółw")


def test_a_late_accent_in_a_large_file_asks_for_its_encoding(write, monkeypatch):
    monkeypatch.setattr(text, "STREAM_FROM_BYTES", 0)
    path = write(
        ("user,item,rating\n" + "".join(f"{n},x,3\n" for n in range(20_000)) + "René,x,5\n").encode("cp1252")
    )
    with pytest.raises(eh.InputError, match="--encoding cp1252"):
        eh.read(path)
    assert rows_of(path, encoding="cp1252")[-1] == ("René", "x", 5)


def test_several_files_and_globs(write, tmp_path, run):
    files = [
        write(FRAME[:2].write_csv(), "a.csv"),
        write(FRAME[2:].select("rating", "item", "user").write_csv(separator=";"), "b.csv"),
    ]
    assert rows_of(files) == rows_of(tmp_path / "*.csv") == rows_of([*files, files[0]]) == ROWS
    assert run("audit", *files, "--json").json["log"]["rows"] == 4
    assert run("weights", tmp_path / "*.csv", "--out", files[1]).code == 2
    with pytest.raises(eh.InputError, match=r"c\.csv, line 2"):
        eh.read([*files, write("user,item,rating\nx,y,good\n", "c.csv")])


def test_only_folders_inside_the_data_set_are_columns_and_they_are_text(tmp_path):
    root = tmp_path / "item=outside/log"
    for user in ("007", "7", "a%2Fb"):
        put(pl.DataFrame({"item": ["x"], "rating": [3]}), root / f"user={user}/part-0.parquet")
    assert [row[:2] for row in rows_of(root)] == [("007", "x"), ("7", "x"), ("a/b", "x")]
    put(FRAME, tmp_path / "user=alice/log/part-0.parquet")
    assert rows_of(tmp_path / "user=alice/log") == rows_of(tmp_path / "user=alice/log/part-0.parquet") == ROWS


def test_sparks_leftovers_and_a_column_added_later(tmp_path):
    put(FRAME[:2], tmp_path / "1.parquet/part-0.parquet")
    put(FRAME[2:].with_columns(time=5), tmp_path / "2.parquet/part-0.parquet")
    put(FRAME.with_columns(user=pl.lit("ghost")), tmp_path / "_temporary/0/part-1.parquet")
    for name in ("._a.parquet", "_SUCCESS", ".part-0.parquet.crc"):
        (tmp_path / name).write_text("no data")
    assert rows_of(tmp_path) == ROWS
    assert eh.read(tmp_path).to_frame()["time"].fill_nan(None).to_list() == [None, None, 5, 5]


def test_a_delta_table_is_refused(tmp_path):
    put(FRAME, tmp_path / "part-0.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(eh.InputError, match="scan_delta"):
        eh.read(tmp_path)


def test_a_sparse_matrix():
    assert rows_of(csr_matrix([[0, 4, 0], [2, 0, 5]])) == [(0, 1, 4), (1, 0, 2), (1, 2, 5)]
    assert eh.read(csr_matrix([[0, 1], [1, 1]])).feedback == "positives"


def test_a_database_query(tmp_path, run):
    with sqlite3.connect(tmp_path / "shop.db") as database:
        database.execute("CREATE TABLE reviews (who, what, stars)")
        database.executemany("INSERT INTO reviews VALUES (?, ?, ?)", ROWS)
    query = "select who as user, what as item, stars from reviews"
    assert (
        rows_of(query, connection=database)
        == rows_of(query, connection=f"sqlite:///{tmp_path}/shop.db")
        == ROWS
    )
    assert (
        run("weights", query, "--connection", tmp_path / "shop.db", "--json").json["weights"][0]["stars"] == 5
    )
    assert (
        "no such table" in run("audit", "SELECT * FROM elsewhere", "--connection", tmp_path / "shop.db").err
    )
    database.close()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """As much of S3 as reading needs, on loopback. The keys keep Polars from looking for any elsewhere."""

    class Store(BaseHTTPRequestHandler):
        def do_GET(self):
            address = urlsplit(self.path)
            if prefix := parse_qs(address.query).get("prefix"):
                files = [one for one in sorted((tmp_path / "bucket" / prefix[0]).rglob("*")) if one.is_file()]
                entry = "<Contents><Key>{}</Key><Size>{}</Size>"
                entry += "<LastModified>2024-01-01T00:00:00Z</LastModified></Contents>"
                entries = "".join(
                    entry.format(one.relative_to(tmp_path / "bucket"), one.stat().st_size) for one in files
                )
                whole = f"<ListBucketResult>{entries}</ListBucketResult>".encode()
            else:
                whole = (tmp_path / unquote(address.path[1:])).read_bytes()
            first, last = self.headers.get("Range", "bytes=0-")[6:].split("-")
            start = int(first) if first else max(len(whole) - int(last), 0)
            body = whole[start : int(last) + 1 if first and last else None]
            self.send_response(206 if "Range" in self.headers else 200)
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(whole)}")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Last-Modified", "Mon, 01 Jan 2024 00:00:00 GMT")
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Store)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    settings = {
        "ENDPOINT_URL": address,
        "ALLOW_HTTP": "true",
        "REGION": "local",
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "b",
    }
    for name, value in (settings | {"EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    yield address
    server.shutdown()


def test_an_object_store(bucket, tmp_path, run):
    for (user,), rows in FRAME.group_by("user"):
        put(rows.drop("user"), tmp_path / f"bucket/log/user={user}/part-0.parquet")
    put(FRAME.drop("user"), tmp_path / "bucket/log/_temporary/part-0.parquet")
    FRAME.write_csv(tmp_path / "bucket/log.csv", separator=";")
    assert rows_of("s3://bucket/log") == rows_of(f"{bucket}/bucket/log.csv") == ROWS
    assert run("audit", "s3://bucket/log.csv", "--json").json["log"]["rows"] == 4


def test_rows_that_took_credentials_to_read_are_written_for_their_owner(bucket, tmp_path, run):
    put(FRAME, tmp_path / "bucket/log.parquet")
    (tmp_path / "usual").touch()
    sources = {
        "s3://bucket/log.parquet": 0o600,
        f"{bucket}/bucket/log.parquet?signature=abc": 0o600,
        f"{bucket}/bucket/log.parquet": (tmp_path / "usual").stat().st_mode & 0o777,
    }
    for number, (source, mode) in enumerate(sources.items()):
        assert run("weights", source, "--out", tmp_path / f"{number}.csv").code == 0
        assert (tmp_path / f"{number}.csv").stat().st_mode & 0o777 == mode


def odd_frame():
    return pd.DataFrame(
        {
            "user": pd.array([2**53 + 1, 2**53, None], "Int64"),
            "item": [uuid.UUID(int=n) for n in range(3)],
            "click": pd.array([True, False, True], "boolean"),
            "time": pd.to_datetime(["1970-01-02 05:30+05:30"] * 3),
            "band": pd.cut([1, 7, 9], [0, 5, 10]),
            "wait": pd.to_timedelta([90, 30, 1], "s"),
            "tags": [np.array(["a", "b"], object), np.array([], object), None],
            "junk": [{"a": 1}, [1, "x"], object()],
        }
    )


@pytest.mark.parametrize("has_arrow", [True, False])
def test_pandas_columns_of_every_kind(has_arrow, tmp_path):
    import subprocess
    import sys

    code = f"""
import sys, warnings
{"" if has_arrow else "sys.modules['pyarrow'] = None"}
import evenhand as eh
from tests.io.test_sources import odd_frame
log = eh.read(odd_frame(), columns={{"feature": ["band", "wait", "tags"]}})
print(log.to_frame().rows())
print(type(eh.Naive().fit(log).score(odd_frame()[:2])).__name__)
"""
    shown = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    rows = [
        (2**53 + 1, str(uuid.UUID(int=0)), 1.0, 86_400.0, "(0, 5]", 90.0, ["a", "b"]),
        (2**53, str(uuid.UUID(int=1)), 0.0, 86_400.0, "(5, 10]", 30.0, []),
    ]
    assert shown.stdout.splitlines() == [str(rows), "DataFrame"], shown.stderr


def test_workbooks_keep_small_numbers_and_refuse_overlong_cells(tmp_path):
    write_table(
        FRAME.with_columns(user=pl.lit("007"), item=pl.int_range(4), propensity=1.25e-10),
        tmp_path / "log.xlsx",
    )
    log = eh.read(tmp_path / "log.xlsx")
    assert (log.users.ids[0], log.rows.propensity[0]) == ("007", pytest.approx(1.25e-10))
    with pytest.raises(eh.InputError, match="32,767"):
        write_table(FRAME.with_columns(title=pl.lit("x" * 40_000)), tmp_path / "long.xlsx")


def test_ids_that_pandas_wrote_with_decimals(write):
    path = write("CustomerID,item,Quantity\n501.0,mug,2\n502.0,mug,4\n502.0,pot,1\n")
    log = eh.read(path, users={"user": [501, 502], "age": [30, 40]})
    assert log.user_profiles.frame["age"].to_list() == [30, 40]
    assert eh.Popular().fit(log).recommend("501").select("item", "fallback").rows() == [("pot", False)]


def test_an_odd_side_column_is_left_out_and_named(write):
    users = write(
        "".join(f"{n}|{20 + n}|{10_000 + 311 * n}\n" for n in range(25)) + "ida|45|K1A9Z\n", "users.txt"
    )
    items = write('{"item": "kite", "name": "Kite", "hours": {"Mon": "9-5"}}\n', "items.jsonl")
    with pytest.warns(eh.DataWarning) as caught:
        log = eh.read(FRAME, users=users, items=items)
    assert (list(log.schema.user_features), list(log.schema.item_features)) == (["2"], ["name"])
    assert ["'3'" in str(caught[0].message), "'hours'" in str(caught[1].message)] == [True, True]


def test_items_with_no_header_have_titles_and_genres(write):
    items = write("kite::Red Kite (1999)::Drama|Comedy\ntide::Low Tide (2001)::Drama\n", "movies.dat")
    model = eh.Naive().fit(eh.read(FRAME, items=items))
    assert model.titles(pl.Series(["kite", "tide"])).to_list() == ["Red Kite (1999)", "Low Tide (2001)"]
    assert model.item_profiles.groups(model.item_profiles.group).keys() == {"Comedy", "Drama", "unknown"}


def test_ignore_holds_for_every_table():
    items = {"item": ["kite"], "price": [3.5], "leak_1": [1]}
    log = eh.read(FRAME.with_columns(click=1), items=items, ignore=["click", "leak_*"])
    assert (log.columns["outcome"], list(log.schema.item_features)) == ("rating", ["price"])
    with pytest.raises(eh.InputError, match="Did you mean 'price'"):
        eh.read(FRAME, items=items, ignore="prise")
