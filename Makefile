# Every target sets up .venv first.
PYTHON ?= python3
TIME ?= 60s
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable
export ORT_DISABLE_TELEMETRY := 1

.PHONY: fuzz test test-lowest lint bench catalogue

fuzz: .venv/.installed
	$(BIN)/onnxfuzz run --time $(TIME) $(ARGS)

test: .venv/.installed-dev
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

# With the lowest release that pyproject.toml allows of each dependency.
test-lowest: | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) .venv/lowest
	$(BIN)/uv pip install --quiet --python .venv/lowest/bin/python --resolution lowest-direct --editable .
	$(BIN)/uv pip install --quiet --python .venv/lowest/bin/python --editable ".[dev]"
	.venv/lowest/bin/pytest -n auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

bench: .venv/.installed-dev
	$(BIN)/python benchmarks/throughput.py
	$(BIN)/python benchmarks/discovery.py
	$(BIN)/python benchmarks/published_reach.py
	$(BIN)/python benchmarks/coverage_cost.py
	$(BIN)/python benchmarks/guidance.py
	$(BIN)/python benchmarks/jobs.py
	$(BIN)/python benchmarks/scaling.py
	$(BIN)/python benchmarks/kills.py
	$(BIN)/python benchmarks/planted.py
	$(BIN)/python benchmarks/sensitivity.py
	$(BIN)/python benchmarks/conformance_errors.py
	$(BIN)/python benchmarks/grouping.py
	$(BIN)/python benchmarks/pairs.py
	$(BIN)/python benchmarks/source_lines.py
	$(BIN)/python benchmarks/real_models.py
	$(BIN)/python benchmarks/diff_models.py
	$(BIN)/python benchmarks/diff_polygraphy.py
	$(BIN)/python benchmarks/published_scripts.py
	$(BIN)/python benchmarks/webgpu_planted.py

# The reports and the index under reports/upstream, from the records of the published bugs.
catalogue: .venv/.installed-dev
	$(BIN)/python -m onnxfuzz.report.catalogue

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else \
	  "onnxfuzz needs Python 3.11 or later: name one, as in `make fuzz PYTHON=python3.12`")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/uv
	$(INSTALL) ".[dev,all]"
	touch $@
