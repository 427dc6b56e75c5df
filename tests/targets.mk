# make demo, test, test-suites, test-frameworks, bench and lint. docs/testing.md describes them.

RIG_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slotgpu-sim
RIG_BUILD := $(abspath $(BUILD)/tests)
export RIG_CACHE RIG_BUILD

PYTHON ?= /usr/bin/python3
PYTEST = PYTHONDONTWRITEBYTECODE=1 $(PYTHON) -m pytest -c tests/pytest.ini

# What can be built depends on what setup has fetched, so a second make does the building.
AGAIN = $(MAKE) --no-print-directory -s -j$(shell nproc)

include tests/programs.mk

.PHONY: demo test test-suites test-frameworks bench lint lint-sources lint-builds format
.PHONY: test-programs sim-programs unit-programs

sim-programs: all $(SIM_PROGRAMS)
unit-programs: $(UNIT_TESTS)

test-programs:
	@tests/sim/setup for-tests
	@$(AGAIN) sim-programs unit-programs

demo:
	@tests/sim/setup build sim
	@tests/sim/setup $$(test -e $(RIG_CACHE)/sim/.complete && echo hip5 || echo opencl)
	@$(AGAIN) sim-programs
	@tests/demo

test: test-programs
	@set -e; for program in $(UNIT_TESTS); do $$program; done
	$(PYTEST) -n 2 tests/e2e $(PYTEST_FLAGS)

test-suites: test-programs
	$(PYTEST) -n 2 tests/suites $(PYTEST_FLAGS)

test-frameworks: test-programs
	@tests/sim/setup frameworks
	$(PYTEST) tests/frameworks $(PYTEST_FLAGS)

bench: test-programs
	@tests/sim/setup costs
	$(PYTHON) -B tests/bench/bench.py $(BENCH)

C_FILES = $(wildcard shim/*/*.[ch] shim/*/*/*.[ch] tools/*.[ch] tools/*/*.[ch] tests/*/*.[ch] tests/*/*.cu \
	tests/unit/*/*.c $(DRIVER)/*.[ch])
SCRIPTS = .ci/run tests/demo tests/gpu/pack tests/gpu/run \
	$(filter-out %.md %/driver %/parts,$(wildcard tests/sim/* tests/sim/parts/*))

format:
	@clang-format -i $(C_FILES)

lint:
	@tests/sim/setup build test lint mypy sim opencl
	@$(MAKE) --no-print-directory lint-sources lint-builds

lint-sources: | $(T)/include/drm
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x $(SCRIPTS)
	$(PYTHON) -m flake8 --max-line-length 120 tests
	MYPYPATH=tests/harness $(PYTHON) -m mypy --config-file tests/gpu/mypy.ini tests/gpu
	@echo clang-tidy; printf '%s\n' $(filter %.c,$(C_FILES)) | xargs -P $(shell nproc) -I{} \
		clang-tidy --quiet {} -- -std=gnu11 $(CPPFLAGS) -Itests/unit -I$(DRIVER) -isystem $(T)/include \
		-fno-caret-diagnostics

lint-builds:
	$(AGAIN) CC=gcc WERROR=1 BUILD=$(BUILD)/gcc sim-programs unit-programs
	$(AGAIN) CC=clang WERROR=1 BUILD=$(BUILD)/clang sim-programs unit-programs

include tests/checks.mk
include tests/gpu/kit.mk
