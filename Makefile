# Each target installs what it needs into .venv first.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet -c requirements/constraints.txt
TABLES ?= training

.PHONY: demo test lint format bench docs

demo: .venv/.core
	$(BIN)/python examples/solve_cartpole.py

test: .venv/.test
	$(BIN)/pytest $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.test
	$(BIN)/ruff format

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(TABLES) $(ARGS)

docs: .venv/.core
	$(BIN)/python docs/update_settings.py

.venv/.core: pyproject.toml requirements/constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) -e .
	touch $@

.venv/.test .venv/.bench: .venv/.%: .venv/.core requirements/%.txt
	$(INSTALL) -e '.[all]' -r requirements/$*.txt
	touch $@
