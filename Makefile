PYTHON ?= python3
BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check --constraint requirements.lock

.PHONY: demo test docs bench lock

demo: .venv/core
	$(BIN)/evenhand demo --out demo

test: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadfile

docs: .venv/all
	$(BIN)/python docs/generate.py

# The peers pin older libraries, so they get an environment of their own.
bench: .venv-peers/ready
	.venv-peers/bin/python -m benchmarks $(ONLY)

lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[dev]" torch==2.13.0
	$(BIN)/pip freeze --exclude-editable | sed 's/+cpu$$//' > requirements.lock

.venv/core: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable .
	touch $@

.venv/all: .venv/core
	$(BIN)/python $(INSTALL) --editable ".[dev]"
	touch $@

.venv-peers/ready: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement benchmarks/peers.txt --editable ".[serve]"
	.venv-peers/bin/pip install --quiet --no-deps --ignore-requires-python obp==0.5.7 deepctr-torch==0.3.0 torch-rechub==0.9.0 fastnode2vec==0.0.7 grouprec==0.0.3
	touch $@
