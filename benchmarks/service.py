"""The service on loopback, under wrk."""

import json
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np

import evenhand as eh
from benchmarks import synthetic

SECONDS, ROUNDS = 2, 3
ASK = """
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
function ids(count)
  local drawn = {}
  for place = 1, count do drawn[place] = math.random(0, 99999) end
  return table.concat(drawn, ",")
end
request = function() return wrk.format(nil, nil, nil, BODY) end
"""
PLAIN = """'{"user": ' .. ids(1) .. '}'"""
WHERE = """'{"user": ' .. ids(1) .. ', "where": {"shelf": "s3"}}'"""
HISTORY = """'{"history": [' .. ids(20) .. ']}'"""
REPORT = """
done = function(run, latency)
  print(string.format("[%f, %f, %f, %d]", run.requests / run.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, run.errors.status))
end
"""


def _load(folder, url, connections, body):
    script, url = Path(folder, "load.lua"), f"{url}/recommend" if body else f"{url}/health"
    script.write_text((ASK.replace("BODY", body) if body else "") + REPORT)
    output = subprocess.check_output(
        ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", script, url], text=True
    )
    *figures, failed = json.loads(output.splitlines()[-1])
    assert not failed, output
    return figures


@contextmanager
def serving(folder, explore):
    """The address of a service for the model in this folder."""
    command = [sys.executable, "-m", "evenhand", "serve", "model", "--port", "0", "--explore", str(explore)]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stderr.readline().split()[-1]
        finally:
            server.terminate()


def throughput():
    user, item, _ = synthetic.ratings(5_000_000, 100_000, 20_000)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        eh.WMF(factors=32, iterations=3).fit({"user": user, "item": item}).save(Path(folder, "model"))
        for explore, connections in ((0, 32), (0, 1), (0.1, 32)):
            with serving(folder, explore) as url:
                runs = [
                    [_load(folder, url, connections, body) for body in (None, PLAIN)] for _ in range(ROUNDS)
                ]
            (health, *_), (rate, p50, p99) = np.median(runs, axis=0)
            rows.append(
                {
                    "Explore": str(explore),
                    "Connections": connections,
                    "`/health` a second": f"{health:,.0f}",
                    "`/recommend` a second": f"{rate:,.0f}",
                    "Ratio": f"{rate / health:.2f}",
                    "p50, ms": f"{p50:.2f}",
                    "p99, ms": f"{p99:.2f}",
                }
            )
    return rows


def options():
    user, item, rating = synthetic.ratings(5_000_000, 100_000, 100_000)
    shelves = {"item": np.arange(100_000), "shelf": np.char.add("s", (np.arange(100_000) % 20).astype(str))}
    methods = {
        "Factors of ratings": (eh.Naive(factors=32), {"rating": rating}),
        "Factors of positives": (eh.WMF(factors=32, iterations=3), {}),
        "Neighbours": (eh.Neighbours(), {}),
        "Sequence": (eh.Sequence(epochs=1), {}),
    }
    rows = []
    for name, (method, outcome) in methods.items():
        with tempfile.TemporaryDirectory() as folder:
            method.fit(eh.read({"user": user, "item": item} | outcome, items=shelves)).save(
                Path(folder, "model")
            )
            with serving(folder, 0) as url:
                runs = [
                    [_load(folder, url, 32, body)[0] for body in (PLAIN, WHERE, HISTORY)]
                    for _ in range(ROUNDS)
                ]
        plain, where, history = np.median(runs, axis=0)
        rows.append(
            {
                "Model": name,
                "Plain, a second": f"{plain:,.0f}",
                "With a filter that keeps 5%": f"{where / plain:.2f}×",
                "With a history of 20": f"{history / plain:.2f}×",
            }
        )
    return rows


TABLES = [throughput, options]
