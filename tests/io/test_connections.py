"""A connection is never shown, unless it is a local file. No test here reaches a server: drivers are stand-ins."""

import socket
import sqlite3
import traceback
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, unquote

import polars as pl
import pytest

import evenhand as eh
from evenhand.addresses import shown

LOG = pl.DataFrame({"user": [1, 1, 2, 2, 3], "item": [1, 2, 1, 3, 2], "rating": [5, 1, 4, 2, 3]})
QUERY = "SELECT * FROM log"
SPELLINGS = [
    "postgresql://ann:kumquat@127.0.0.1:{port}/shop",
    "postgresql+psycopg2://ann:kum@quat/#?x@127.0.0.1:{port}/shop",
    "mysql://ann:kum%40quat@127.0.0.1:{port}/shop",
    "mysql://ann:kum quat@127.0.0.1:{port}/shop",
    "postgresql://127.0.0.1:{port}/shop?user=ann&password=kumquat",
    "host=127.0.0.1 port={port} user=ann password='kum quat'",
    "Driver={{SQL Server}};Server=127.0.0.1,{port};Uid=ann;Pwd=kumquat;",
    "jdbc:postgresql://127.0.0.1:{port}/shop?password=kumquat",
    "jdbc:sqlserver://127.0.0.1:{port};user=ann;password=kumquat",
    "ann/kumquat@127.0.0.1:{port}/shop",
    "sqlite:///shop.db?key=kumquat",
    "host=127.0.0.1 port={port} password=" + "kumquat" * 50,
]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    LOG.write_csv("log.csv")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as own:
        yield own.getsockname()[1]


@pytest.fixture(params=SPELLINGS, ids=range(len(SPELLINGS)))
def connection(request, port, monkeypatch):
    text = request.param.format(port=port)
    monkeypatch.setenv("EVENHAND_CONNECTION", text)
    return text


def assert_no_password(*texts):
    files = [file.read_bytes().decode("latin1") for file in Path().rglob("*") if file.is_file()]
    for text in (*texts, *files):
        assert "kum" not in text
        assert "quat" not in text.replace("equat", "")


@pytest.mark.parametrize("source", ["log.csv", QUERY])
def test_no_output_holds_it(run, connection, source, monkeypatch):
    monkeypatch.setattr(pl, "read_database_uri", lambda *_: LOG)
    outcomes = [
        run("audit", source, "--out", "audit.html"),
        run("sample", source, "--out", "ask.csv"),
        run("fit", source, "--method", "popular", "--out", "model", "--json"),
    ]
    is_usable = source == "log.csv" or ("://" in connection and not connection.startswith("sqlite"))
    assert {one.code for one in outcomes} == {0 if is_usable else 2}
    assert_no_password(*(one.out + one.err for one in outcomes))


@pytest.mark.parametrize("kind", [RuntimeError, BaseException])
@pytest.mark.parametrize("spelt", [str, repr, quote, unquote, lambda text: text.replace(":", " ")])
def test_nor_does_a_drivers_error(connection, kind, spelt, monkeypatch):
    def refuse(_, uri):
        raise kind(f"refused {spelt(uri)}")

    monkeypatch.setattr(pl, "read_database_uri", refuse)
    with pytest.raises(eh.InputError, match=r"failed: refused|no SQLite file") as caught:
        eh.read(QUERY, connection=connection)
    assert_no_password("".join(traceback.format_exception(caught.value)))


def test_a_local_file_is_suggested_if_a_query_needs_it(run):
    with closing(sqlite3.connect("shop.db")) as database, database:
        database.execute("CREATE TABLE log (user, item, rating)")
        database.executemany("INSERT INTO log VALUES (?, ?, ?)", LOG.rows())
    assert eh.read(QUERY, connection=Path("shop.db")).provenance.words == (QUERY, "--connection", "shop.db")
    assert eh.read("log.csv", connection="shop.db").provenance.words == ("log.csv",)
    assert "EVENHAND_CONNECTION" in run("audit", QUERY).err


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("https://{host}/a/log.csv?sig=kum&mail=a", "https://{host}/a/log.csv"),
        ("https://{host}/log.csv?mail=a@b&sig=kum", "https://..."),
        ("https://ann:kum@{host}/log.csv#quat", "https://{host}/log.csv"),
        ("https://kum@{host}/log.csv", "https://{host}/log.csv"),
        ("https://ann:12/k@u m@{host}/log.csv", "https://{host}/log.csv"),
        ("https://ann:kum?quat@{host}/log.csv", "https://..."),
        ("abfss://box@{host}/log.csv?sig=kum", "abfss://box@{host}/log.csv"),
        ("C:/what?/a@b.csv", "C:/what?/a@b.csv"),
    ],
)
def test_what_is_shown_of_an_address(given, expected, port):
    host = f"127.0.0.1:{port}"
    assert shown(given.format(host=host)) == expected.format(host=host)


def test_an_address_in_the_wrong_place(run, port):
    uri = f"postgresql://ann:kum quat@127.0.0.1:{port}/shop"
    signed = f"http://127.0.0.1:{port}/model?signature="
    outcomes = [
        run("audit", uri),
        run("recommend", signed + "kumquat"),
        run("recommend", signed + "kum" * 99),
    ]
    assert {one.code for one in outcomes} == {2}
    assert_no_password(*(one.err for one in outcomes))
