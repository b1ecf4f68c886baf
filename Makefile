PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all lint reference

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e ".[dev]"
	touch $@

demo: .venv/.installed
	$(BIN)/liftrl train demo --output_dir runs/demo-$$(date +%Y%m%d-%H%M%S) $(ARGS)

test: .venv/.installed
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-all: test
	$(BIN)/pytest -n 2 --dist loadfile -m slow

reference: .venv/.installed
	$(BIN)/python docs/reference/generate.py

# mypy and import-linter cannot follow setuptools' package-dir, so they get the layout as it installs.
.cache/src/liftrl:
	mkdir -p $@
	for folder in rewards train eval scripts configs; do ln -s ../../../$$folder $@/$$folder; done

lint: .venv/.installed .cache/src/liftrl
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=.cache/src $(BIN)/lint-imports

include $(wildcard tests/*/rules.mk)
