# Each target installs what it needs into .venv first.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet -c requirements/constraints.txt
TABLES ?= training
# PyPI's build of this PyTorch takes several GB, so CI names another and leaves its tests out.
OLDEST_TORCH ?= 2.6.0
WITH_TORCH ?= tests/networks/torch tests/algorithms/ppo/torch tests/algorithms/ppo/test_against_autograd.py
GPU_PYTHON ?= $(firstword $(wildcard $(BIN)/python) $(PYTHON))
NEWEST_PYTHON ?= python3.15
TWO_AT_A_TIME := -n 2 --dist loadfile --no-loadscope-reorder

# These need no extra and no oracle, apart from the tests in them that are marked `extras`.
CORE := -m "not extras" $(addprefix tests/, \
	base bench cli collection findings profiler release report settings timing training \
	test_files_as_saved.py test_without_linux.py \
	algorithms/test_conformance.py algorithms/test_table.py algorithms/ppo/fused \
	$(addprefix algorithms/ppo/test_,batches.py gae.py learning.py trainer.py) \
	envs/spaces envs/stepping/test_wrappers.py \
	$(addprefix envs/test_,goal1d.py make.py results.py rollout.py timer.py) \
	$(addprefix kernels/test_,functions.py jit.py pairing.py random.py scan.py) \
	$(addprefix networks/test_,normalizer.py policy.py spec.py) \
	runs/frames $(addprefix runs/test_,curves.py formats.py status.py) viewer/test_server.py)
# These need only SB3, PyTorch and old Gym besides. The oldest SB3 has no n-step returns, so it
# cannot be the oracle of SAC, TD3 and DQN.
WITH_SB3 := $(addprefix tests/, \
	sb3 algorithms/ppo/test_against_sb3.py \
	$(addprefix envs/adapters/test_,conformance.py normalizing_wrappers.py old_gym.py sb3.py) \
	$(addprefix envs/stepping/test_,masks.py vector_batch.py))
# These need PettingZoo, which has no release for the newest Python.
WITH_PETTINGZOO := $(addprefix tests/,envs/agents collection/teams training/teams)
# These start no other Python, which qemu could not run without help from the kernel.
ON_ARM := -k "not torch" $(addprefix tests/, \
	$(addprefix kernels/test_,functions.py random.py scan.py) algorithms/off_policy \
	$(addprefix algorithms/ppo/test_,against_autograd.py learning.py) \
	algorithms/test_conformance.py::test_it_learns_a_toy_task_and_writes_no_file)

.PHONY: demo quick test test-gpu test-installs test-oldest test-newest test-arm lint format bench bench-gpu docs

demo: .venv/.core
	$(BIN)/python examples/solve_cartpole.py

quick: .venv/.test
	$(BIN)/pytest $(TWO_AT_A_TIME) -m "not (slow or alone or browser or ray)" $(ARGS)

test: .venv/.test
	$(BIN)/pytest $(TWO_AT_A_TIME) $(ARGS)

# These two install nothing, so that they run with the PyTorch that a GPU machine already has.
test-gpu bench-gpu: export PYTHONPATH := $(CURDIR)/src
test-gpu:
	$(GPU_PYTHON) -c "import sys, torch; sys.exit(0 if torch.cuda.is_available() else 'PyTorch finds no GPU.')"
	$(GPU_PYTHON) -m pytest -m gpu tests/gpu $(ARGS)

bench-gpu:
	$(GPU_PYTHON) -m benchmarks gpu $(ARGS)

test-installs: .venv/.test
	$(BIN)/pytest $(TWO_AT_A_TIME) tests/installs/test_core_install.py $(ARGS)

test-oldest:
	$(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/pip install --quiet -e . -r requirements/core.txt -r requirements/oldest.txt \
		torch==$(OLDEST_TORCH)
	.venv-oldest/bin/pytest $(TWO_AT_A_TIME) $(CORE) tests/envs/agents tests/envs/unity $(WITH_SB3) $(WITH_TORCH) $(ARGS)

test-newest:
	$(NEWEST_PYTHON) -m venv .venv-newest
	.venv-newest/bin/pip install --quiet -e . -r requirements/core.txt
	.venv-newest/bin/pytest $(TWO_AT_A_TIME) $(CORE) $(WITH_PETTINGZOO:%=--ignore=%) $(ARGS)

test-arm: .venv/.core
	tests/installs/arm.sh $(ON_ARM) $(ARGS)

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
