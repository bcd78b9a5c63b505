"""Mangled input gives a result or an InputError, never another exception."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import evenhand as eh
from evenhand.model.storage import folder

LOG = b"user,item,rating,position,propensity,time\na,x,4,1,0.5,2024-01-31 10:00\n"
LOG += b"b,y,2.5,2,0.1,2024-02-01 09:00\na,y,1,1,1,2024-02-02 09:00\n"
ITEMS = b'item,title,genres,price\nx,"Up, again",a|b,3.5\ny,Heat,b,\nz,Jaws,c,9\n'
SHEET = b"film,Ann,Bob\nUp,5,1\nHeat,,4\nJaws,2,2\nAlien,1,5\n"
LINKS = b"user,friend,weight\na,b,1\nb,c,2\n"
PIECES = [
    *b'" , ; \t :: | - % . e 0 1e999 nan NA * ^.*$ \0 \xff \xef\xbb\xbf user item 9999999999999'.split(b" "),
    b" ",
    b"\n",
    b"\r",
    b"",
]


def mangled(content, rng):
    for _ in range(rng.integers(1, 4)):
        start = rng.integers(len(content) + 1)
        content = (
            content[:start]
            + PIECES[rng.integers(len(PIECES))]
            + content[start + rng.choice([0, 1, 4, 12, 60]) :]
        )
    return content


@pytest.mark.parametrize(
    ("content", "use"),
    [
        (LOG, lambda path: eh.read(path).summary()["rows"]),
        (LOG.partition(b"\n")[2], lambda path: len(eh.read(path, columns={"outcome": 3}))),
        (ITEMS, lambda path: len(eh.Naive(iterations=1).fit(eh.read(PAIRS, items=path)).recommend("new"))),
        (SHEET, lambda path: len(eh.group.plan(path).to_dict()["items"])),
        (LINKS, lambda path: len(eh.read(PAIRS, social=path))),
    ],
    ids=["log", "headless", "items", "sheet", "links"],
)
def test_mangled_tables(write, content, use):
    rng, results = np.random.default_rng(0), []
    for _ in range(120):
        with suppress(eh.InputError):
            results.append(use(write(mangled(content, rng))))
    assert len(results) > 10
    assert min(results) >= 1


PAIRS = {"user": ["a", "b"], "item": ["x", "y"], "rating": [1, 5]}


@pytest.mark.parametrize("name", ["denc", "pal"])
def test_a_mangled_model_is_refused_or_unchanged(tmp_path, name):
    path = shutil.copytree(Path(__file__).parent / "stored/v1" / name, tmp_path / name)
    rng, lists, refusals = np.random.default_rng(0), eh.load(path).recommend(), 0
    for file in sorted(path.iterdir()) * 25:
        whole = file.read_bytes()
        file.write_bytes(mangled(whole, rng))
        try:
            assert eh.load(path).recommend().equals(lists)
        except eh.InputError:
            refusals += 1
        file.write_bytes(whole)
    assert refusals > 100


@pytest.mark.parametrize(
    "change",
    [{"files": {"../../etc/hosts": 0}}, {"files": []}, {"files": {}}, {"model": None}, {"version": "1"}],
)
def test_a_manifest_of_the_wrong_shape_is_refused(tmp_path, change):
    path = shutil.copytree(Path(__file__).parent / "stored/v1/wmf", tmp_path / "model")
    manifest = path / folder.MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(eh.InputError):
        eh.load(path)
