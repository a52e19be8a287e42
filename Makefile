PYTHON ?= python3
BIN := .venv/bin
# A file's tests share servers and studies, so they stay on one worker.
IN_PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadfile
# These run a second time, on kernels that check every index.
KERNEL_TESTS := tests/simulator tests/scheduler/test_replay.py tests/scheduler/test_promises.py
# The tests start Python hundreds of times, which is slow without cached bytecode.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint setup

demo: setup
	$(BIN)/queuetune demo
	@echo "To get the queuetune command in this shell, first run: . $(BIN)/activate"

# Tests that start Ray, Slurm or Kubernetes run only where the network can be cut down to
# loopback. Elsewhere they skip, as does any test whose server or browser is not installed.
test: setup
	$(BIN)/pytest $(IN_PARALLEL) -m "not isolated"
	QUEUETUNE_CHECKED=1 $(BIN)/pytest $(IN_PARALLEL) $(KERNEL_TESTS)
	if scripts/loopback-only true 2>/dev/null; \
	then scripts/loopback-only $(BIN)/pytest -m isolated; \
	else $(BIN)/pytest -m isolated; fi

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: .venv/.synced

.venv/.synced: pyproject.toml uv.lock
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/pip install --quiet uv; }
	$(BIN)/uv sync --locked --all-extras --inexact --compile-bytecode --python $(BIN)/python
	touch $@
