PYTHON ?= python3
BIN := .venv/bin
CORE := .venv/.core
READY := .venv/.installed

.PHONY: install demo test test-slow lint

install: $(READY)

$(CORE): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(READY): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $(CORE) $@

demo: $(CORE)
	$(BIN)/elbowroom replay --example

test: $(READY)
	$(BIN)/pytest -q -n auto -m "not slow"

# Needs the programs that .ci/tools/*.sh install.
test-slow: $(READY)
	$(BIN)/pytest -q -m slow

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports
