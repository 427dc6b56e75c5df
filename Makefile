# `make` builds build/slotgpu and build/libslotgpu.so, and installs nothing.
# The targets that install and package are in config/packaging/targets.mk, and those for tests in
# tests/targets.mk.

VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral -Wundef \
	-Wconversion -Wno-sign-conversion $(if $(WERROR),-Werror)
override CPPFLAGS += -D_GNU_SOURCE -Ishim -Itools -DSG_VERSION='"$(VERSION)"'
override CFLAGS += -std=gnu11 -fPIC -fvisibility=hidden $(WARNINGS)

# musl has no fortified functions, and one missing import would stop every process of a job.
$(BUILD)/obj/shim/%.o: override CPPFLAGS += -U_FORTIFY_SOURCE

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(1))))
CORE := $(call objects,shim/core/*/*.c)
SHIM := $(call objects,shim/*/*.c shim/*/*/*.c)
STARTER := $(call objects,tools/starter/*.c)
TOOL := $(filter-out $(STARTER),$(call objects,tools/*.c tools/*/*.c))

# Static where the system has it so, as the programs that start a job cannot do without it.
JANSSON := $(or $(abspath $(filter /%,$(shell $(CC) -print-file-name=libjansson.a))),-ljansson)
TOOL_LIBRARIES := $(JANSSON) -lelf -lZydis -lzstd -llz4 -lz -lncursesw -ltinfo -ldl

.PHONY: all clean
.DELETE_ON_ERROR:
BESIDE_LIBRARY := libslotgpu.so slotgpu-wrapper slotgpu-prolog htcondor.conf
LINKED_TOOL := $(BUILD)/slotgpu
LAZY_TOOL := $(BUILD)/obj/slotgpu-lazy
# The stubs are written for x86-64.
INSTALLED_TOOL := $(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),$(LAZY_TOOL),$(LINKED_TOOL))
all: $(LINKED_TOOL) $(INSTALLED_TOOL) $(addprefix $(BUILD)/,$(BESIDE_LIBRARY))

# shim/hook/cancellation.c wraps these.
CANCELLATION_POINTS := open openat close read write pread pwrite nanosleep sigtimedwait getpwuid_r

# Bound lazily: most processes of a job use no GPU, and should pay for no import.
$(BUILD)/libslotgpu.so: $(SHIM)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,libslotgpu.so -Wl,-z,defs,-z,nodelete,-z,lazy \
		-Wl,--version-script=shim/exports.map $(CANCELLATION_POINTS:%=-Wl,--wrap=%) -o $@ $^

$(LINKED_TOOL): $(TOOL) $(CORE)
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--export-dynamic-symbol=slotgpu_command -o $@ $^ \
		-Wl,--as-needed $(TOOL_LIBRARIES) $(LDLIBS)

# The command as it is installed: it opens each library on first use, so `run` opens none.
$(LAZY_TOOL): $(TOOL) $(CORE) $(BUILD)/obj/stubs.s
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--dynamic-list=$(BUILD)/obj/stubs.list -o $@ $^ \
		-Wl,--as-needed $(TOOL_LIBRARIES) $(LDLIBS)

$(BUILD)/obj/stubs.s: $(LINKED_TOOL) tools/lazy/stubs
	tools/lazy/stubs $< $(basename $@) elf Zydis zstd lz4 z ncursesw tinfo

# The schedulers run these for every job, under its LD_LIBRARY_PATH, so they take only what they need.
$(BUILD)/slotgpu-%: $(BUILD)/obj/tools/starter/%.o $(BUILD)/obj/tools.a
	$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--export-dynamic-symbol=slotgpu_command -o $@ $^ \
		-Wl,--as-needed $(JANSSON) -ldl $(LDLIBS)
.SECONDARY: $(STARTER)

$(BUILD)/obj/tools.a: $(TOOL) $(CORE)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/htcondor.conf: config/htcondor/installed.conf
	install -D -m 644 $< $@

$(BUILD)/obj/%.o: %.c Makefile | $(BUILD)/obj/.headers
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/.headers:
	@printf '#include <%s>\n' uthash.h jansson.h gelf.h Zydis/Zydis.h zstd.h lz4.h zlib.h curses.h | \
		$(CC) $(CPPFLAGS) -E - >/dev/null || { \
		echo "slotgpu needs some libraries. On Debian: apt-get install uthash-dev libjansson-dev" \
			"libelf-dev libzydis-dev libzstd-dev liblz4-dev zlib1g-dev libncurses-dev" >&2; exit 1; }
	@mkdir -p $(@D) && touch $@

clean:
	rm -rf $(BUILD)

-include $(SHIM:.o=.d) $(TOOL:.o=.d) $(STARTER:.o=.d)
include tests/targets.mk
include config/packaging/targets.mk
