"""python -m benchmarks [NAME...]: run these, or all, and write their tables into the docs."""

import os
import pkgutil
import sys
import warnings
from importlib import import_module
from pathlib import Path

from benchmarks.harness import markdown, publish


def tables():
    """Each module lists its experiments in TABLES. A name is `module.function`."""
    for module in pkgutil.iter_modules([str(Path(__file__).parent)]):
        if not module.name.startswith("_"):
            for table in getattr(import_module(f"benchmarks.{module.name}"), "TABLES", ()):
                yield f"{module.name}.{table.__name__}", table


if __name__ == "__main__":
    # Some machines pin OpenBLAS to an older processor, which would slow the peers unfairly.
    for pin in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(pin, None)
    warnings.simplefilter("ignore")
    every = dict(tables())
    wanted = [
        name for name in every if not sys.argv[1:] or {name, name.partition(".")[0]} & set(sys.argv[1:])
    ]
    if not wanted:
        sys.exit(f"Choose from: {', '.join(every)}")
    for name in wanted:
        table = markdown(every[name]())
        print(f"\n{name}\n\n{table}", flush=True)
        publish(name, table)
