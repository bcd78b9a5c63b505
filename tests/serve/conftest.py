import os
import subprocess
import sys
from dataclasses import dataclass

import httpx
import polars as pl
import pytest

import evenhand as eh


@pytest.fixture(scope="module")
def model(rating_world):
    titles = rating_world.tables["items"].with_columns(title=pl.format("Film <b>{}</b>", "item"))
    return eh.Naive().fit(eh.read(rating_world.tables["log"], items=titles))


@dataclass
class Server:
    process: subprocess.Popen
    url: str
    client: httpx.Client


@pytest.fixture
def serve(tmp_path):
    """Starts `evenhand serve` on a free loopback port, in the test's own folder."""
    started = []

    def start(*arguments, **environment):
        command = [sys.executable, "-m", "evenhand", "serve", "--port", "0", *map(str, arguments)]
        process = subprocess.Popen(
            command, cwd=tmp_path, stderr=subprocess.PIPE, text=True, env=os.environ | environment
        )
        started.append(process)
        url = process.stderr.readline().split()[-1]
        assert url.startswith("http://127.0.0.1:")
        return Server(process, url, httpx.Client(base_url=url, trust_env=False, timeout=60))

    yield start
    for process in started:
        process.kill()
        process.communicate()
