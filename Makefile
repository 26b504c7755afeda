# Every target installs what it needs into .venv, at the versions in constraints.txt.
# uv finds or downloads the Python of .python-version. PYTHON only installs uv, and can be any version.
PYTHON ?= python3
BIN := .venv/bin
UV := .uv/bin/uv
INSTALL := $(UV) pip install --quiet --python $(BIN)/python --only-binary :all: --compile-bytecode \
	--constraint constraints.txt

.PHONY: demo test test-slow test-installed lint bench pins

demo: .venv/.product
	$(BIN)/featureproof demo demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses auto --dist loadfile --quiet

test-slow: .venv/.dev
	$(BIN)/pytest --quiet -m slow

test-installed: .venv/.dev
	$(BIN)/pytest --quiet -m slow tests/test_installed.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks

pins: $(UV)
	{ echo '# The versions that the tests run against. `make pins` writes this file.'; \
	  $(UV) pip compile --quiet --all-extras --only-binary :all: --no-header --no-annotate \
	  --python-version $$(cat .python-version) pyproject.toml; } > .uv/constraints.txt
	mv .uv/constraints.txt constraints.txt

# Outside the checkout, because pyenv's `python3` fails here if it lacks the version in .python-version.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet --disable-pip-version-check --only-binary :all: uv

.venv/pyvenv.cfg: .python-version | $(UV)
	$(UV) venv --quiet --seed --clear .venv

.venv/.product: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt .venv/pyvenv.cfg
	$(INSTALL) --editable '.[$*]'
	touch $@
