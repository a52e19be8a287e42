PYTHON ?= python3
BIN := .venv/bin
# The tests start Python hundreds of times, which is slow without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs setup

demo: setup
	$(BIN)/queuetune demo
	@echo "To get the queuetune command in this shell, first run: . $(BIN)/activate"

# Tests that start Ray, Slurm or Kubernetes run only where the network can be cut down to
# loopback. Elsewhere they skip, as does any test whose server or browser is not installed.
test: setup
	$(BIN)/python -m tests.support.run_tests $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: setup
	$(BIN)/python -m scripts.commands_and_routes

setup: .venv/.synced

.venv/.synced: pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv sync --locked --all-extras --inexact --compile-bytecode --python $(BIN)/python
	touch $@
