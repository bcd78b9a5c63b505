PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
INSTALL := -m pip install --quiet --no-compile --disable-pip-version-check --constraint requirements.lock
HAS_TORCH := sys_platform != "darwin" or (platform_machine == "arm64" and platform_release >= "23")
# Bytecode is written on first import. Without it, every process would compile its libraries afresh.
unexport PYTHONDONTWRITEBYTECODE
# The tests that fit few models and start no browser or cluster. Together they must take under two minutes.
QUICK := tests/model tests/io tests/evaluation tests/cli tests/kernels tests/rerank tests/stored \
	tests/group/test_sheets.py tests/serve/test_groups.py tests/serve/test_options.py tests/test_annotations.py src \
	--ignore tests/cli/test_main_job.py

.PHONY: demo quick test docs bench lock

demo: .venv/core
	$(BIN)/evenhand demo --out demo

quick: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder $(QUICK)

test: .venv/all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder

docs: .venv/all
	$(BIN)/python docs/generate.py

# The peers pin older libraries, so they get an environment of their own.
bench: .venv-peers/ready
	.venv-peers/$(SCRIPTS)/python -m benchmarks $(ONLY)

lock:
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --editable ".[dev]" torch==2.13.0
	$(BIN)/pip freeze --exclude-editable | sed -e 's/+cpu$$//' -e '/^torch==/s/$$/; $(HAS_TORCH)/' > requirements.lock

.venv/core: pyproject.toml requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --editable .
	touch $@

.venv/all: .venv/core
	$(BIN)/python $(INSTALL) --editable ".[dev]"
	touch $@

.venv-peers/ready: pyproject.toml benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/$(SCRIPTS)/pip install --quiet --requirement benchmarks/peers.txt --editable ".[serve]"
	.venv-peers/$(SCRIPTS)/pip install --quiet --no-deps --ignore-requires-python obp==0.5.7 deepctr-torch==0.3.0 torch-rechub==0.9.0 fastnode2vec==0.0.7 grouprec==0.0.3
	touch $@
