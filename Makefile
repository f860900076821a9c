# Every target makes the virtual environment it needs. `make test PYTHON=python3.15` picks the interpreter.
PYTHON ?= python3

# Commands that tests and notebooks start must come from the same environment.
ACTIVATED = PATH="$(CURDIR)/.venv/bin:$$PATH"

.PHONY: help demo test lab notebooks bench

help:
	@echo "make demo       run a small team on the embedded model"
	@echo "make test       lint, check types and layers, and run every test"
	@echo "make lab        open the example notebooks in JupyterLab"
	@echo "make notebooks  record and run the example notebooks again"
	@echo "make bench      run the benchmarks"

demo: .venv-demo/installed
	.venv-demo/bin/teamnb demo

test: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports
	PYTHONPATH=tests .venv/bin/python -m rigs.browser
	$(ACTIVATED) pytest -n 2 --dist loadfile --nbval-lax

lab: .venv/installed
	$(ACTIVATED) jupyter lab notebooks

notebooks: .venv/installed
	$(ACTIVATED) python notebooks/build.py

bench: .venv-bench/installed
	.venv-bench/bin/python -m benchmarks

.venv/installed: EXTRAS = [dev]
.venv-bench/installed: EXTRAS = [bench]

.venv/installed .venv-demo/installed .venv-bench/installed: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15))' || { \
		echo "teamnb needs Python 3.15 or newer, and '$(PYTHON)' is not that." >&2; \
		echo "Name one that is: make $(MAKECMDGOALS) PYTHON=python3.15" >&2; exit 1; }
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --disable-pip-version-check -e '.$(EXTRAS)'
	@touch $@
