PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test check docs bench

demo: .venv/.nextpage
	$(BIN)/nextpage demo

test: .venv/.dev
	$(BIN)/pytest -n auto --dist loadgroup

check: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.nextpage
	$(BIN)/python docs/reference.py > docs/commands.md

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(DATA) $(TOPICS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.nextpage: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@
