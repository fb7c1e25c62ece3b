PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
export PATH := $(CURDIR)/$(BIN):$(PATH)

# $(call require,PROGRAM,VARIABLE) stops with a plain message if that Python does not run.
require = $(1) -c "" 2>/dev/null || { \
	echo "This needs $(1), which is missing. Install it, or give its path: make $(2)=..."; exit 1; }

.PHONY: demo test lint race dist sanitize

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

test: .venv/test-group
	$(BIN)/pytest --numprocesses=2

lint: .venv/lint-group .venv/stubs-group .venv/test-group
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/cython-lint src/fastlin/_core/*.pyx src/fastlin/_core/*.pxi
	$(BIN)/mypy

race: .venv/bench-group .venv/peers-group
	$(BIN)/pip install --quiet --no-deps adelie  # it pins NumPy 1, and runs on 2
	$(BIN)/python -m benchmarks.race --write docs $(if $(DATA),--data $(DATA))

dist: .venv/dist-group
	$(BIN)/python -m build -Csetup-args=-Dpython.allow_limited_api=true
	$(BIN)/auditwheel repair --wheel-dir dist/repaired dist/*.whl

# The tests again, on a build of its own.
.venv/sanitize: .venv/installed
	$(PYTHON) -m venv $@

sanitize: .venv/sanitize
	$(BIN)/pip --python $< install --quiet --group test . -Csetup-args=-Db_lundef=false \
		-Csetup-args=-Db_sanitize=address,undefined -Csetup-args=-Dcython_args=-Xboundscheck=True
	LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(cc -print-file-name=libstdc++.so)" \
		PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=halt_on_error=1 \
		$</bin/pytest --numprocesses=2 tests
