# Each target sets up the virtual environment that it needs. Only Python 3.11 or later and make are assumed.
VENV ?= .venv
ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := $(VENV)/Scripts
else
PYTHON ?= python3
BIN := $(VENV)/bin
endif
INSTALL := $(BIN)/python -m pip install --quiet --no-compile
TESTED_TORCH := 2.13.0
TESTS ?= --doctest-modules tests src

# Modules are compiled when they are first imported, which is far quicker than compiling all of torch at install.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs setup

demo: $(VENV)/.package
	$(BIN)/cellclone demo

# The tests run one process a core, so each keeps to one thread.
test: setup
	OMP_NUM_THREADS=1 MKL_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 NUMBA_NUM_THREADS=1 \
		$(BIN)/python -m pytest -q -n auto --dist loadfile $(TESTS)

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# This also executes the tutorials.
docs: $(VENV)/.tools
	PATH="$(abspath $(BIN)):$$PATH" sphinx-build -W -b html docs docs/_build/html

setup: $(VENV)/.tests

# Where the tested torch has no wheel, the package's own requirement takes any that has.
$(VENV)/.package: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	-$(INSTALL) torch==$(TESTED_TORCH)
	$(INSTALL) -e .
	touch $@

$(VENV)/.tests: $(VENV)/.package
	$(INSTALL) --group test
	touch $@

$(VENV)/.tools: $(VENV)/.tests
	$(INSTALL) --group lint --group docs
	touch $@
