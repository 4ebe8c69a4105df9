# Every target installs what it needs into $(VENV). The benchmarks also need gcc.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PIP = $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint snapshot fuzz installs bench gpu

demo: $(VENV)/installed
	$(BIN)/fanfold demo

# For example: make test ARGS="tests/reducers -k histogram"
test: $(VENV)/installed-test
	$(BIN)/python -m pytest --numprocesses auto --dist worksteal $(ARGS)

lint: $(VENV)/installed-lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# After a change that was meant to alter the examples' generated code.
snapshot: $(VENV)/installed-test
	PYTHONPATH=tests $(BIN)/python -m generated_code >tests/generated_code/snapshot.new
	mv tests/generated_code/snapshot.new tests/generated_code/snapshot.txt

# For example: make fuzz ARGS="numerals --seconds 600"
fuzz: $(VENV)/installed-fuzz
	PYTHONPATH=tests $(BIN)/python -m fuzzers $(ARGS)

# For example: make installs ARGS="--sources wheel --extras none tables"
installs: $(BIN)/uv
	$(BIN)/python tools/check_install.py $(ARGS)

# For example: make bench ARGS="pi nbody --threads 1"
bench: $(VENV)/installed-peers
	$(BIN)/python -m benchmarks $(ARGS)

# The corpus and the benchmarks on a real GPU. With no network: python -m benchmarks.gpu
gpu: $(VENV)/installed-gpu-benchmarks
	$(BIN)/python -m benchmarks.gpu $(ARGS)

$(VENV)/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	touch $@

$(VENV)/installed-%: $(VENV)/installed
	$(PIP) --editable ".[$*]"
	touch $@

$(BIN)/uv: | $(VENV)/installed
	$(PIP) uv
