# Each target installs what it needs, into .venv and with the system's package manager.

VENV ?= .venv
BIN := $(VENV)/bin
GPU ?= $(if $(filter Darwin,$(shell uname)),mps,vulkan)
DEVICE ?= cpu
MINUTES ?= 1
SEED ?= 0

# The tests start many programs, and each would take seconds to compile tiops's source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo pictures test test-full test-newest test-floors lint test-cpu test-gpu fuzz bench bench-apple bench-host bench-arrays bench-fused bench-cold-start bench-together bench-copies bench-float64 bench-soak accuracy system reference coefficients bitcode
SELECT ?= not full
TESTS ?= tests

# Set PYTHON to choose the interpreter.
$(BIN)/pip:
	sh scripts/make_venv.sh $(VENV) $(PYTHON)

$(VENV)/.%-installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --editable '.[$*]'
	touch $@

.PRECIOUS: $(VENV)/.%-installed

demo: $(VENV)/.demo-installed
	sh scripts/install_system_packages.sh run
	$(BIN)/python docs/examples/probit.py
	$(BIN)/python docs/examples/ten_ops.py

pictures: $(VENV)/.models-installed
	for name in black_scholes digits fine_tune mandelbrot stirred_dye turbulence; do $(BIN)/python docs/examples/$$name.py docs/pictures/$$name.png || exit; done

system:
	sh scripts/install_system_packages.sh test

lint: $(VENV)/.test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The suite tests the default device.
test-cpu: $(VENV)/.test-installed
	TIOPS_DEVICE=cpu $(BIN)/python -m pytest -q -m '$(SELECT)' $(TESTS)

test-gpu: $(VENV)/.test-installed
	TIOPS_DEVICE=$(GPU) $(BIN)/python -m pytest -q -m '$(SELECT)' $(TESTS)

test: system lint
	$(MAKE) -j2 $(if $(filter output-sync,$(.FEATURES)),--output-sync) test-cpu test-gpu

# A folder at a time, since a process keeps its kernels, and software Vulkan's take megabytes each.
test-full: system lint
	for part in 'tests/test_*.py' $$(find tests -mindepth 2 -name 'test_*.py' | cut -d/ -f1,2 | sort -u); do $(MAKE) -o system -o lint test SELECT='full or not full' TESTS="$$part" || exit; done
	$(MAKE) test-newest test-floors

# These need their Pythons on the PATH, or in pyenv.
test-newest:
	PYENV_VERSION=3.13 $(MAKE) test VENV=.venv-newest PYTHON=python3.13 PIP_OPTIONS='--upgrade --upgrade-strategy eager'

test-floors:
	PYENV_VERSION=3.10 $(MAKE) test VENV=.venv-floors PYTHON=python3.10 PIP_OPTIONS='--constraint tests/floors.txt'

fuzz: $(VENV)/.test-installed
	sh scripts/install_system_packages.sh run
	TIOPS_DEVICE=$(DEVICE) PYTHONPATH=tests $(BIN)/python -m fuzz --minutes $(MINUTES) --seed $(SEED)

# OPTIONS go to bench/run.py, as in `make bench OPTIONS='--only core --turns 1'`.
bench: $(VENV)/.bench-installed
	sh scripts/install_system_packages.sh run
	$(BIN)/python bench/run.py --device $(DEVICE) $(OPTIONS)

# OPTIONS choose the kernels, as in `make bench-apple OPTIONS='exp-float64 --listing'`.
bench-apple: $(VENV)/.test-installed
	sh scripts/install_system_packages.sh test
	PYTHONPATH=bench $(BIN)/python -m apple $(OPTIONS)

bench-host: $(VENV)/.test-installed
	PYTHONPATH=bench $(BIN)/python -m apple.host

bench-arrays: $(VENV)/.bench-installed
	sh scripts/install_system_packages.sh run
	$(BIN)/python bench/run.py --only arrays --device $(DEVICE) $(OPTIONS)

bench-fused: $(VENV)/.bench-installed
	sh scripts/install_system_packages.sh run
	$(BIN)/python bench/run.py --only fused --device $(DEVICE) $(OPTIONS)

bench-cold-start: $(VENV)/.test-installed
	sh scripts/install_system_packages.sh run
	$(BIN)/python bench/run_cold_start.py --device $(DEVICE)

bench-together: system $(VENV)/.test-installed
	$(BIN)/python bench/run_together.py --device $(GPU)

bench-copies: system $(VENV)/.test-installed
	$(BIN)/python bench/run_copies.py --device $(GPU)

bench-soak: $(VENV)/.bench-installed
	sh scripts/install_system_packages.sh run
	$(BIN)/python bench/run_soak.py --device $(DEVICE)

bench-float64: system $(VENV)/.test-installed
	$(BIN)/python bench/run_float64.py --device $(GPU)

accuracy: system $(VENV)/.test-installed $(VENV)/.bench-installed
	$(BIN)/python scripts/measure_accuracy.py --gpu $(GPU)

reference: $(VENV)/.test-installed
	$(BIN)/python scripts/write_reference.py

coefficients: $(VENV)/.test-installed
	$(BIN)/python scripts/fit_coefficients.py

bitcode:
	python3 scripts/build_bitcode.py
