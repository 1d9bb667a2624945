# Every target sets up .venv first. EXTRAS picks the runtimes that `make test` installs.
PYTHON ?= python3
TIME ?= 60s
EXTRAS ?= all
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable
export ORT_DISABLE_TELEMETRY := 1

.PHONY: fuzz test lint bench

fuzz: .venv/.installed
	$(BIN)/onnxfuzz run --time $(TIME) $(ARGS)

test: .venv/.installed-dev-$(EXTRAS)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/.installed-dev-$(EXTRAS)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/.installed-dev-$(EXTRAS)
	$(BIN)/python benchmarks/throughput.py
	$(BIN)/python benchmarks/discovery.py
	$(BIN)/python benchmarks/coverage_cost.py
	$(BIN)/python benchmarks/guidance.py
	$(BIN)/python benchmarks/jobs.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/kills.py
	$(BIN)/python benchmarks/planted.py

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/.installed-dev-$(EXTRAS): pyproject.toml | $(BIN)/uv
	$(INSTALL) ".[dev,$(EXTRAS)]"
	touch $@
