CONDA ?= $(firstword $(foreach tool,micromamba mamba conda,$(shell command -v $(tool))))
PYTHON ?= $(firstword $(foreach tool,python3.12 python3.11 python3,$(shell $(tool) -c 'import sys; print(sys.executable)' 2>/dev/null)))
BIN := .venv/bin

.PHONY: env demo test lint test-install bench

env: .venv/.built

# ESMF is not on PyPI, so a conda tool is preferred. `make env CONDA=` forces plain pip.
.venv/.built: pyproject.toml environment.yml
	@echo "Building .venv/. This takes a few minutes and about 5 GB."
	rm -rf .venv
ifneq ($(CONDA),)
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true $(CONDA) env create --quiet --prefix $(CURDIR)/.venv --file environment.yml
else
	@$(or $(PYTHON),false) -c 'import sys; sys.exit(sys.version_info[:2] not in ((3, 11), (3, 12)))' \
		|| { echo "TensorFlow 2.19 needs Python 3.11 or 3.12. Install one of those, or micromamba."; exit 1; }
	$(PYTHON) -m venv .venv
endif
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: env
	$(BIN)/downscaler demo

test: env
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile

lint: env
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-install: env
	PYTHON=$(PYTHON) bash tests/install.sh

bench: env
	status=0; for name in inputs drawing scaling large commands days daily_skill exports methods gps skill projections new_weather intervals warming correction comparison large; do \
		$(BIN)/python -m benchmarks.$$name || status=1; done; exit $$status
