# make fuzz and make test-sanitizers. docs/testing.md describes them.

.PHONY: fuzz test-sanitizers sanitized-programs

# ---- Fuzzing. `make test` replays tests/fuzz/inputs through the same targets. ----

FUZZ_SECONDS ?= 30
FUZZ_CC ?= clang
FUZZED := $(call objects,$(filter-out %/replay.c %/libfuzzer.c,$(wildcard tests/fuzz/*.c)) \
	tests/unit/support.c shim/programs/apptainer_call.c) $(BUILD)/obj/tools.a

$(T)/fuzz/replay: $(BUILD)/obj/tests/fuzz/replay.o $(FUZZED)
$(T)/fuzz/libfuzzer: $(BUILD)/obj/tests/fuzz/libfuzzer.o $(FUZZED)
$(T)/fuzz/libfuzzer: override LDFLAGS += -fsanitize=fuzzer
$(T)/fuzz/replay $(T)/fuzz/libfuzzer:
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) -o $@ $^ $(TOOL_LIBRARIES) -lcmocka
-include $(wildcard $(BUILD)/obj/tests/*/*.d)

UNIT_TESTS += $(T)/fuzz/replay
unit-programs: $(T)/fuzz/replay

STRICT := -fno-sanitize-recover=all -fno-omit-frame-pointer

fuzz:
	@tests/sim/setup build test fuzzer
	@$(AGAIN) BUILD=$(BUILD)/fuzz CFLAGS='-O1 -gline-tables-only' \
		CC='$(FUZZ_CC) -fsanitize=fuzzer-no-link,address,undefined $(STRICT)' \
		$(BUILD)/fuzz/tests/fuzz/libfuzzer
	@$(PYTHON) -B tests/fuzz/run.py $(BUILD)/fuzz $(FUZZ_SECONDS) $(FUZZ)

# ---- Sanitizers. Each has a build of its own, in which SANITIZER is set. ----

# Unoptimised, gcc reads no neighbouring fields as one word, which TSan would take for a race.
SANITIZED = $(AGAIN) SANITIZER=$(1) BUILD=$(BUILD)/$(1) CFLAGS='-O0 -g1' \
	CC='gcc -fsanitize=$(2) $(STRICT)'

ifdef SANITIZER
# The runtime must come before libc in programs that do not link it. As the shim's auxiliary
# library it does, wherever the shim is preloaded.
RUNTIME := $(notdir $(realpath $(shell gcc -print-file-name=lib$(SANITIZER).so)))
$(BUILD)/libslotgpu.so: $(BUILD)/obj/tests/sanitizers/start.o
$(BUILD)/libslotgpu.so: private override LDFLAGS += -Wl,--wrap=sg_start,--wrap=sg_loader_find_next \
	-Wl,--auxiliary=$(basename $(basename $(RUNTIME)))

# These run while the runtime starts, when it calls dlsym.
EARLY := $(call objects,shim/start/triggers.c tests/sanitizers/start.c)
$(EARLY): override CFLAGS += -fno-sanitize=address,thread

# Its unit test steps it a hundred million times.
$(BUILD)/obj/shim/core/state/turn.o: override CFLAGS += $(if $(filter asan,$(SANITIZER)),-O2)
endif

# The clients and the simulator are the plain build's.
copy_programs = mkdir -p $(BUILD)/$(1)/tests && \
	cp -au $(filter-out $(T)/unit $(T)/fuzz $(T)/obj,$(wildcard $(T)/*)) $(BUILD)/$(1)/tests

sanitized-programs:
	@$(call SANITIZED,asan,address -fsanitize=undefined) all unit-programs
	@$(call SANITIZED,tsan,thread) $(BUILD)/tsan/libslotgpu.so $(BUILD)/tsan/tests/unit/state/test_threads

# SANITIZE=all runs every end-to-end test under ASan and UBSan, and those of threads under TSan.
ifeq ($(SANITIZE),all)
UNFIT = $(call listed,tests/sanitizers/unfit.txt,--deselect=e2e/)
ADDRESS_TESTS = tests/e2e $(UNFIT)
THREAD_TESTS = $(patsubst %,tests/e2e/test_%.py,memory sharing threads time) $(UNFIT)
else
ADDRESS_TESTS = $(call listed,tests/sanitizers/address.txt,tests/e2e/)
THREAD_TESTS = $(call listed,tests/sanitizers/thread.txt,tests/e2e/)
endif
instrumented = RIG_BUILD=$(abspath $(BUILD)/$(1)/tests) PYTHONPATH=tests/harness \
	$(PYTEST) -p sanitized -n 3 $(PYTEST_FLAGS)

# Leak checks need ptrace, which CI may lack; `make fuzz` has them.
test-sanitizers: test-programs
	@$(MAKE) --no-print-directory sanitized-programs
	@$(call copy_programs,asan)
	@$(call copy_programs,tsan) && cp -u $(BUILD)/slotgpu $(BUILD)/slotgpu-main $(BUILD)/tsan
	@ASAN_OPTIONS=detect_leaks=0 $(call SANITIZED,asan,address -fsanitize=undefined) --output-sync unit-tests
	TSAN_OPTIONS=suppressions=tests/sanitizers/races.txt $(BUILD)/tsan/tests/unit/state/test_threads
	@$(call instrumented,asan) $(ADDRESS_TESTS)
	@$(call instrumented,tsan) $(THREAD_TESTS)
