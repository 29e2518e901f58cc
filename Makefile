# Each target installs what it needs into .venv first.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet -c requirements/constraints.txt
TABLES ?= training
NEWEST_PYTHON ?= python3.15
TWO_AT_A_TIME := -n 2 --dist loadfile --no-loadscope-reorder

# These need no extra and no oracle. With SB3, the second list can run too.
CORE := -m "not extras" tests/base tests/cli tests/settings tests/timing tests/report \
	tests/test_files_as_saved.py tests/test_public.py tests/test_without_linux.py \
	$(addprefix tests/envs/test_,goal1d.py spaces.py timer.py) \
	$(addprefix tests/ppo/,test_agent.py test_resume.py workers fused/test_actor.py \
		fused/test_functions.py fused/test_learner.py) \
	$(addprefix tests/profiler/test_,phases.py programs.py race.py) tests/findings/test_rules.py \
	$(addprefix tests/runs/test_,formats.py stream.py) tests/viewer/test_server.py \
	$(addprefix tests/bench/test_,running.py scores.py suites.py)
WITH_SB3 := $(addprefix tests/envs/test_,conformance.py masks.py) tests/sb3 \
	$(addprefix tests/ppo/test_,against_sb3.py pitfalls.py returns.py)

.PHONY: demo test test-installs test-oldest test-newest lint format bench docs

demo: .venv/.core
	$(BIN)/python examples/solve_cartpole.py

test: .venv/.test
	$(BIN)/pytest $(TWO_AT_A_TIME) $(ARGS)

test-installs: .venv/.test
	$(BIN)/pytest $(TWO_AT_A_TIME) tests/installs/test_core_install.py $(ARGS)

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet -e . -r requirements/core.txt -r requirements/oldest.txt
	.venv-oldest/bin/pytest $(TWO_AT_A_TIME) $(CORE) $(WITH_SB3) $(ARGS)

test-newest:
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet -e . -r requirements/core.txt
	.venv-newest/bin/pytest $(TWO_AT_A_TIME) $(CORE) $(ARGS)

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
