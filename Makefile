PYTHON ?= python$(shell cat .python-version)
# The tests' dependencies have no build for the latest Python yet, but the package runs on it.
LATEST_PYTHON ?= python3.15
# The last Python for which all the peers of the race have wheels.
PEERS_PYTHON ?= python3.12
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# $(call require,PROGRAM,VARIABLE) stops with a plain message if that Python does not run.
require = $(1) -c "" 2>/dev/null || { \
	echo "This needs $(1), which is missing. Install it, or give its path: make $(2)=..."; exit 1; }

.PHONY: demo demo-latest test lint race dist sanitize

# An editable install: the kernels are rebuilt on import whenever their source has changed.
.venv/installed: pyproject.toml .python-version
	@$(call require,$(PYTHON),PYTHON)
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --group build
	$(BIN)/pip install --quiet --no-build-isolation --editable . -Cbuild-dir=.venv/build
	touch $@

.venv/%-group: .venv/installed
	$(BIN)/pip install --quiet --group $*
	touch $@

.venv/stubs-group: .venv/installed
	$(BIN)/pip install --quiet --no-deps --group stubs
	touch $@

demo: .venv/installed
	$(BIN)/python examples/sparse_text.py

# The demo as a user gets it: a plain install, in an environment of its own.
demo-latest:
	@$(call require,$(LATEST_PYTHON),LATEST_PYTHON)
	$(LATEST_PYTHON) -m venv --clear .venv-latest
	.venv-latest/bin/pip install --quiet .
	.venv-latest/bin/python examples/sparse_text.py

test: .venv/test-group
	$(BIN)/pytest --numprocesses=2

lint: .venv/lint-group .venv/stubs-group .venv/test-group
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint src/fastlin/_core/*.pyx src/fastlin/_core/*.pxi
	$(BIN)/mypy

.venv-peers/installed: pyproject.toml
	@$(call require,$(PEERS_PYTHON),PEERS_PYTHON)
	$(PEERS_PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/pip install --quiet --upgrade pip  # the bundled one has no --group
	.venv-peers/bin/pip install --quiet --group peers
	.venv-peers/bin/pip install --quiet --no-deps adelie  # it pins NumPy 1, and runs on 2
	touch $@

# RACE replaces the options, as in: make race RACE="'lasso, wide' --scale 0.2"
RACE ?= --write docs
race: .venv/bench-group .venv-peers/installed
	$(BIN)/python -m benchmarks.race --peers .venv-peers/bin/python $(RACE) $(if $(DATA),--data $(DATA))

.venv-dist/installed: pyproject.toml .python-version
	@$(call require,$(PYTHON),PYTHON)
	$(PYTHON) -m venv --clear .venv-dist
	.venv-dist/bin/pip install --quiet --group dist
	touch $@

dist: .venv-dist/installed
	.venv-dist/bin/python -m build -Csetup-args=-Dpython.allow_limited_api=true
	PATH="$(CURDIR)/.venv-dist/bin:$$PATH" auditwheel repair --wheel-dir dist/repaired dist/*.whl

# The tests again, on a build of its own.
.venv/sanitize: .venv/installed
	$(PYTHON) -m venv $@

sanitize: .venv/sanitize
	$(BIN)/pip --python $< install --quiet --group test . -Csetup-args=-Db_lundef=false \
		-Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Dcython_args=-Xboundscheck=True
	LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so)" \
		PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=halt_on_error=1 \
		$</bin/pytest --numprocesses=2 tests
