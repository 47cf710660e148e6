# Each target sets up .venv first, so Python 3.11 or later and make are all that you need.
PYTHON ?= python3
BIN := .venv/bin
INSTALL = $(@D)/bin/pip install --no-compile
# Most installed modules are never imported, so each is compiled, and kept, when it first is.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-simulation lint test-oldest test-cluster bench

demo: .venv/installed
	$(BIN)/grovetune run workloads/demo.yaml

test: .venv/compiled
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

# Simulated sweeps under faults. SEED replays one of them.
COUNT ?= 20000
test-simulation: .venv/installed
	cd tests && OMP_NUM_THREADS=1 ../$(BIN)/python -m simulation.run \
		$(if $(SEED),--seed $(SEED),--count $(COUNT))

# mypy cannot follow an editable install of three folders, so it checks a plain copy.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build && $(BIN)/pip install --quiet --no-deps --no-build-isolation --target build/typed .
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml -p grovetune

# The tests that depend on another library's behaviour, on the oldest release of each that we allow.
OLDEST_TESTS = unit/adapters unit/space/test_declared.py unit/importers unit/sweepfile \
	unit/strategies/test_gp.py unit/strategies/test_acquisitions.py unit/search/test_curves.py \
	unit/study/test_journal.py unit/folders integration/tune/test_internals.py e2e/test_privacy.py
test-oldest: .venv-oldest/installed
	.venv-oldest/bin/pytest --numprocesses 2 --dist loadfile $(addprefix tests/,$(OLDEST_TESTS))

# Needs Linux, root, and the packages openssh-server, rsync, iproute2, procps, curl, slurm-wlm and
# munge. Nothing can reach a real network, and whatever is started ends with it. ONLY picks by name.
test-cluster: .venv/installed
	unshare --net --pid --mount --fork --mount-proc --kill-child \
		sh -c '$(BIN)/pytest tests/hosts --capture=no --timeout=1200 -k "$(ONLY)"; exit $$?'

NAME ?= quality
bench: .venv/installed
	$(BIN)/pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks.$(NAME)

# The tests and the demo use no GPU, so torch's release is named: a CPU build of it is used if
# pip is set up to find one.
.venv/installed: pyproject.toml
	test -d .venv || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile torch==2.13.0
	$(INSTALL) --quiet --editable '.[dev]'
	touch $@

# Otherwise each of the test processes would compile the same modules at once.
.venv/compiled: .venv/installed
	$(BIN)/python -P tests/preloading/server.py
	$(BIN)/pytest --collect-only -qqq
	touch $@

.venv-oldest/installed: pyproject.toml .ci/oldest.txt
	test -d .venv-oldest || $(PYTHON) -m venv .venv-oldest
	$(INSTALL) --quiet --constraint .ci/oldest.txt --editable '.[test]'
	touch $@
