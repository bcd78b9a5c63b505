name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        # The oldest that we support, and the newest for which all of requirements.lock has wheels.
        python: ["3.11", "3.14"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
          cache: pip
          cache-dependency-path: requirements.lock
      - name: Install PyTorch without CUDA, which is several gigabytes
        run: |
          python -m venv .venv
          pipx run uv pip install --python .venv --torch-backend cpu --constraint requirements.lock torch
      - run: make test
