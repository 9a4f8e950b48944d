# `make demo` and `make test` work on a fresh clone: they first build .venv, with ROS 2 where its wheels exist.
# The Python of .python-version, if it is installed, is the newest that the ROS 2 wheels exist for.
PYTHON ?= $(shell python$$(cat .python-version) -c "import sys; print(sys.executable)" 2>/dev/null || echo python3)
BIN := .venv/bin

# A sourced ROS installation must not mix with the one in .venv.
unexport PYTHONPATH AMENT_PREFIX_PATH CMAKE_PREFIX_PATH COLCON_PREFIX_PATH LD_LIBRARY_PATH RMW_IMPLEMENTATION ROS_DISTRO

# Without cached bytecode, each Python process of the build and the tests would spend seconds on compiling its imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: setup demo test lint bench prepare-tests run-tests filter-kernels kernels

setup: .venv/ready

.venv/package-ready: .python-version setup.py requirements.txt tools/setup.sh
	@PYTHON=$(PYTHON) sh tools/setup.sh
	@touch $@

.venv/ready: .venv/package-ready $(shell find tools -type f -not -name '*.pyc')
	@sh tools/install_tools.sh
	@touch $@

demo: setup
	$(BIN)/probloc demo

test: prepare-tests
	@$(MAKE) --no-print-directory run-tests

prepare-tests: .venv/package-ready
	$(MAKE) --jobs=2 filter-kernels kernels lint

run-tests: setup
	$(BIN)/pytest --numprocesses=auto --dist=worksteal

# Left to the tests, each of their processes would compile the same kernels. These compile while the tools install.
filter-kernels: .venv/package-ready
	$(BIN)/python -c "from probloc_ros.localizer.warm_up import warm_up; warm_up()"

kernels: filter-kernels setup
	$(BIN)/probloc compile

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	$(BIN)/python -m benchmarks
