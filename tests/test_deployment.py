"""Locked-down containers, upgrades, volumes and full disks."""

import gzip
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import polars as pl
import pytest

import evenhand as eh
from evenhand.executor import Threads, cpu_quota
from evenhand.io import writing
from evenhand.model.storage import folder
from evenhand.scoring import onnx_graph

onnxruntime.disable_telemetry_events()
LOG = {"user": [1, 1, 2, 2], "item": [1, 2, 2, 3], "rating": [5, 1, 4, 2]}
KERNEL = """
from evenhand.kernels.compiling import kernel
from evenhand.kernels.inlined import answer

@kernel()
def asked():
    return answer()
"""
ASK = "from evenhand.kernels.own import asked; print(asked(), sum(asked.stats.cache_hits.values()))"


@pytest.fixture
def installed(tmp_path):
    """A copy of the package with one more kernel, and a way to run it."""
    package = shutil.copytree(
        Path(eh.__file__).parent, tmp_path / "site/evenhand", ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "kernels/own.py").write_text(KERNEL)

    def ask(answer, **environment):
        (package / "kernels/inlined.py").write_text(
            f"import numba\nanswer = numba.njit(inline='always')(lambda: {answer})"
        )
        own = {
            "PYTHONPATH": str(package.parent),
            "PYTHONDONTWRITEBYTECODE": "1",
            "NUMBA_CACHE_DIR": "",
            "XDG_CACHE_HOME": "",
        }
        return subprocess.check_output(
            [sys.executable, "-c", ASK], env=os.environ | own | environment, text=True
        ).split()

    return package, ask


def test_a_change_to_inlined_code_is_never_missed(installed):
    package, ask = installed
    assert [ask(1), ask(1), ask(2)] == [["1", "0"], ["1", "1"], ["2", "0"]]
    assert len(list(package.glob("kernels/__pycache__/compiled-*"))) == 1


def test_the_package_and_home_may_be_read_only(installed, tmp_path):
    """A file where each folder would go stops root too."""
    package, ask = installed
    for path in (package / "kernels/__pycache__", tmp_path / "home"):
        path.touch()
    locked = {"HOME": str(tmp_path / "home"), "TMPDIR": str(tmp_path)}
    assert [ask(1, **locked), ask(1, **locked)] == [["1", "0"], ["1", "1"]]
    (tmp_path / f"evenhand-{os.getuid()}").chmod(0o777)  # now anybody could have put code there
    assert ask(1, **locked) == ["1", "0"]


def test_kernels_that_were_compiled_in_an_image_are_used(installed, tmp_path):
    _, ask = installed
    assert [ask(1), ask(1, NUMBA_CACHE_DIR=str(tmp_path / "cache"))] == [["1", "0"], ["1", "1"]]


@pytest.mark.parametrize(
    ("own", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        (
            "3:cpu,cpuacct:/docker/1",
            {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"},
            0.5,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, np.inf),
    ],
)
def test_a_containers_quota(tmp_path, own, files, quota):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cpu_quota(tmp_path, tmp_path / "own") == quota


def test_a_mounted_volume_stays_in_place_and_its_parent_is_untouched(tmp_path):
    (tmp_path / "volume/lost+found").mkdir(parents=True)
    before = (tmp_path / "volume").stat().st_ino, tmp_path.stat().st_mtime_ns
    eh.Popular().fit(LOG).save(tmp_path / "volume")
    assert ((tmp_path / "volume").stat().st_ino, tmp_path.stat().st_mtime_ns) == before
    assert len(eh.load(tmp_path / "volume").users) == 2


def test_a_place_that_cannot_be_written_is_refused_before_the_fit(run, write):
    assert "not a writable folder" in run("fit", "no such log.csv", "--out", write("") / "model").err


def test_first_saves_at_once_leave_a_whole_model(tmp_path):
    model = eh.Popular().fit(LOG)
    for attempt in range(10):
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(model.save, [tmp_path / str(attempt)] * 3))
        assert eh.load(tmp_path / str(attempt)).recommend().equals(model.recommend())


def test_the_folder_is_synced_before_the_old_files_go(tmp_path, monkeypatch):
    model, seen = eh.Popular().fit(LOG), []
    model.save(tmp_path)
    old = {*tmp_path.glob("*.safetensors")}
    for module in (folder, writing):
        monkeypatch.setattr(module, "flush_folder", lambda path: seen.append(old < {*path.iterdir()}))
    model.save(tmp_path)
    assert (seen, old & {*tmp_path.iterdir()}) == ([True, True], set())


FULL = """
import resource, sys
from evenhand import cli
resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
cli.run(sys.argv[1:])
"""


@pytest.mark.parametrize("ending", ["parquet", "xlsx", "csv"])
def test_a_full_disk_gives_one_message(rating_world, tmp_path, ending):
    rating_world.tables["log"].write_parquet(tmp_path / "log")
    words = [
        sys.executable,
        "-B",
        "-c",
        FULL,
        "weights",
        "log",
        "--propensity",
        "popularity",
        "--out",
        f"out.{ending}",
    ]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr, [one.name for one in tmp_path.iterdir()]) == (
        2,
        False,
        ["log"],
    ), done.stderr


def test_zipped_parquet_is_read_and_not_written(tmp_path):
    pl.DataFrame(LOG).write_parquet(tmp_path / "plain")
    (tmp_path / "log.parquet.gz").write_bytes(gzip.compress((tmp_path / "plain").read_bytes()))
    assert len(eh.read(tmp_path / "log.parquet.gz")) == 4
    with pytest.raises(eh.InputError, match="Leave out"):
        writing.write_table(pl.DataFrame(LOG), tmp_path / "out.parquet.gz")


def test_a_large_export_keeps_its_tables_beside_it_and_needs_no_pytorch(rating_world, tmp_path, monkeypatch):
    model, pairs = eh.Ordinal().fit(rating_world.log()), {"user": np.arange(50), "item": np.arange(50)}
    monkeypatch.setattr(onnx_graph, "MOST_ONNX_BYTES", 1000)
    for name in ("torch", "evenhand.methods.pytorch.runtime"):
        monkeypatch.setitem(sys.modules, name, None)
    graph, _, data = eh.export(model, tmp_path / "model.onnx")
    assert graph.stat().st_size < 10_000 < data.stat().st_size
    onnx.checker.check_model(graph)
    assert onnx.load(graph).opset_import[0].version == 18
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(graph).run(None, pairs)[0], model.score(pairs)["score"], atol=1e-5
    )


def test_threads_keep_order_nest_and_pass_errors_on():
    threads = Threads(3)
    assert threads.map(lambda n: sum(threads.map(abs, range(n))), range(50)) == [
        n * (n - 1) // 2 for n in range(50)
    ]
    with pytest.raises(ZeroDivisionError):
        threads.map(lambda n: 1 / (n - 30), range(50))
