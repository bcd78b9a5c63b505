"""The service on loopback, under wrk, with a model of 100k users and 20k items."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import evenhand as eh
from benchmarks import synthetic

SECONDS, ROUNDS = 2, 3
ASK = """
wrk.method, wrk.headers["Content-Type"] = "POST", "application/json"
request = function() return wrk.format(nil, nil, nil, '{"user": ' .. math.random(0, 99999) .. ', "k": 10}') end
"""
REPORT = """
done = function(run, latency)
  print(string.format("[%f, %f, %f, %d]", run.requests / run.duration * 1e6, latency:percentile(50) / 1e3,
    latency:percentile(99) / 1e3, run.errors.status))
end
"""


def _load(folder, url, connections):
    script = Path(folder, "load.lua")
    script.write_text(ASK * url.endswith("recommend") + REPORT)
    output = subprocess.check_output(
        ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", script, url], text=True
    )
    *figures, failed = json.loads(output.splitlines()[-1])
    assert not failed, output
    return figures


def throughput():
    user, item, _ = synthetic.ratings(5_000_000, 100_000, 20_000)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        eh.WMF(factors=32, iterations=3).fit({"user": user, "item": item}).save(Path(folder, "model"))
        for explore, connections in ((0, 32), (0, 1), (0.1, 32)):
            command = [
                sys.executable,
                "-m",
                "evenhand",
                "serve",
                "model",
                "--port",
                "0",
                "--explore",
                str(explore),
            ]
            with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
                try:
                    url = server.stderr.readline().split()[-1]
                    runs = [
                        [_load(folder, f"{url}/{route}", connections) for route in ("health", "recommend")]
                        for _ in range(ROUNDS)
                    ]
                finally:
                    server.terminate()
            (health, *_), (rate, p50, p99) = np.median(runs, axis=0)
            rates = {
                "`/health` a second": f"{health:,.0f}",
                "`/recommend` a second": f"{rate:,.0f}",
                "Ratio": f"{rate / health:.2f}",
            }
            rows.append(
                {
                    "Explore": str(explore),
                    "Connections": connections,
                    **rates,
                    "p50, ms": f"{p50:.2f}",
                    "p99, ms": f"{p99:.2f}",
                }
            )
    return rows


TABLES = [throughput]
