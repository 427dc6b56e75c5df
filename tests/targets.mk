# make demo, check, test, test-suites, test-frameworks, bench and lint. docs/testing.md describes them.

RIG_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/slotgpu-sim
RIG_BUILD := $(abspath $(BUILD)/tests)
export RIG_CACHE RIG_BUILD

PYTHON ?= /usr/bin/python3
PYTEST = $(PYTHON) -m pytest -c tests/pytest.ini

# Many tests mostly wait. tests/harness/planning.py deals them out, and keeps CPU time for those that measure it.
WORKERS ?= 6
PARALLEL = --dist loadgroup -n $(WORKERS)

# $(call listed,FILE,PREFIX): the tests that the file names.
listed = $(patsubst %,'$(2)%',$(shell grep '^test_' $(1)))

# What can be built depends on what setup has fetched, so a second make does the building.
AGAIN = $(MAKE) --no-print-directory -s -j$(shell nproc)

include tests/programs.mk

.PHONY: demo check test test-suites test-frameworks bench lint lint-sources lint-builds format
.PHONY: test-programs sim-programs unit-programs unit-tests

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

check: END_TO_END = $(call listed,tests/core.txt,tests/e2e/)
test: END_TO_END = tests/e2e
check test: test-programs
	@$(AGAIN) --output-sync unit-tests
	@: >$(T)/retries
	@$(PYTEST) $(PARALLEL) --retry-list=$(RIG_BUILD)/retries $(END_TO_END) $(PYTEST_FLAGS)
	@xargs --no-run-if-empty --delimiter='\n' --arg-file=$(T)/retries $(PYTEST)

test-suites: test-programs
	$(PYTEST) -n 2 tests/suites $(PYTEST_FLAGS)

test-frameworks: test-programs
	@tests/sim/setup frameworks launchers
	$(PYTEST) tests/frameworks $(PYTEST_FLAGS)

bench: test-programs
	@tests/sim/setup costs
	$(PYTHON) -B tests/bench/bench.py $(BENCH)

C_FILES = $(wildcard shim/*/*.[ch] shim/*/*/*.[ch] tools/*.[ch] tools/*/*.[ch] tests/*/*.[ch] tests/*/*.cu \
	tests/unit/*/*.c $(DRIVER)/*.[ch])
SCRIPTS = .ci/run tests/demo tests/standin/enroot-start tests/gpu/pack tests/gpu/run \
	$(filter-out %.md %/driver %/parts,$(wildcard tests/sim/* tests/sim/parts/*))

format:
	@clang-format -i $(C_FILES)

lint:
	@tests/sim/setup build test lint mypy sim opencl hip5
	@$(MAKE) --no-print-directory lint-sources lint-builds

# How far the static analyzer follows one function's paths. This is its own default.
ANALYZER_NODES ?= 225000

# $(call tidy,FILES,FLAGS). It reports clang's own warnings too.
tidy = printf '%s\n' $(filter %.c,$(1)) | xargs -P $(shell nproc) -I{} clang-tidy --quiet {} -- -std=gnu11 \
	$(CPPFLAGS) $(2) -fno-caret-diagnostics -Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

lint-sources: | $(T)/include/drm $(T)/include/rocr_exports.def
	@echo clang-format; clang-format --dry-run --Werror $(C_FILES)
	shellcheck -x $(SCRIPTS)
	$(PYTHON) -m flake8 --max-line-length 120 tests
	MYPYPATH=tests/harness $(PYTHON) -m mypy --config-file tests/gpu/mypy.ini tests/gpu
	@echo clang-tidy
	@$(call tidy,$(filter shim/% tools/%,$(C_FILES)),$(WARNINGS))
	@$(call tidy,$(filter-out shim/% tools/%,$(C_FILES)),-Wall -Wextra -Itests/unit -I$(DRIVER) -isystem $(T)/include)

lint-builds:
	$(AGAIN) CC=gcc WERROR=1 BUILD=$(BUILD)/gcc sim-programs unit-programs
	$(AGAIN) CC=clang WERROR=1 BUILD=$(BUILD)/clang sim-programs unit-programs

include tests/checks.mk
include tests/gpu/kit.mk

unit-tests: $(UNIT_TESTS:%=%.run)
$(UNIT_TESTS:%=%.run): %.run: %
	@$<
