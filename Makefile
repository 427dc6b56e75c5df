# `make` builds build/slotgpu and the files that it finds beside it, and installs nothing.
# The targets that install and package are in config/packaging/targets.mk, and those for tests in
# tests/targets.mk.

VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g

WARNINGS := -Wall -Wextra -Wshadow -Wmissing-prototypes -Wformat=2 -Wno-format-nonliteral -Wundef \
	-Wconversion -Wno-sign-conversion $(if $(WERROR),-Werror)
override CPPFLAGS += -D_GNU_SOURCE -Ishim -Itools
override CFLAGS += -std=gnu11 -fPIC -fvisibility=hidden $(WARNINGS)

# musl has no fortified functions, and one missing import would stop every process of a job.
$(BUILD)/obj/shim/%.o: override CPPFLAGS += -U_FORTIFY_SOURCE

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(sort $(wildcard $(1))))
CORE := $(call objects,shim/core/*/*.c)
SHIM := $(call objects,shim/*/*.c shim/*/*/*.c)
STARTER := $(call objects,tools/starter/*.c)
FRONT := $(call objects,tools/front.c)
TOOL := $(filter-out $(STARTER) $(FRONT),$(call objects,tools/*.c tools/*/*.c))

# Static where the system has it so, as the programs that start a job cannot do without it.
JANSSON := $(or $(abspath $(filter /%,$(shell $(CC) -print-file-name=libjansson.a))),-ljansson)
TOOL_LIBRARIES := $(JANSSON) -lelf -lyajl -lZydis -lzip -lzstd -llz4 -lz -lncursesw -ltinfo -ldl

.PHONY: all clean always
.DELETE_ON_ERROR:
all: $(addprefix $(BUILD)/,slotgpu libslotgpu.so slotgpu-wrapper slotgpu-prolog htcondor.conf)

# cancellation.c and versions.c in shim/hook stand in for these.
WRAPPED := open openat close read write pread pwrite nanosleep sigtimedwait getpwuid_r \
	memcpy pipe2 futimens sched_getaffinity sched_setaffinity

# Bound lazily: most processes of a job use no GPU, and should pay for no import.
# Two segments take the loader less work than four.
$(BUILD)/libslotgpu.so: $(SHIM)
	$(CC) $(CFLAGS) $(LDFLAGS) -shared -Wl,-soname,libslotgpu.so -Wl,-z,defs,-z,nodelete,-z,lazy \
		-Wl,-z,noseparate-code \
		-Wl,--version-script=shim/exports.map $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^

# The shim knows our programs by the symbols that they export.
link_program = $(CC) $(CFLAGS) $(LDFLAGS) -Wl,--export-dynamic-symbol='slotgpu_*' -o $@ $^ \
	-Wl,--as-needed $(1) $(LDLIBS)

$(BUILD)/slotgpu-main: $(TOOL) $(CORE) $(BUILD)/obj/version.o
	$(call link_program,$(TOOL_LIBRARIES))

# These three start jobs, under the job's LD_LIBRARY_PATH, so they take only what they need.
$(BUILD)/slotgpu: $(FRONT) $(BUILD)/obj/tools/run.o $(BUILD)/obj/tools.a | $(BUILD)/slotgpu-main
	$(call link_program,$(JANSSON) -ldl)

$(BUILD)/slotgpu-wrapper $(BUILD)/slotgpu-prolog: $(BUILD)/slotgpu-%: \
		$(BUILD)/obj/tools/starter/%.o $(BUILD)/obj/tools.a
	$(call link_program,$(JANSSON) -ldl)

# Written only when VERSION differs from the last build's.
VERSION_SOURCE = const char sg_version[] = "$(VERSION)";
$(BUILD)/obj/version.c: always | $(BUILD)/obj/.headers
	@echo '$(VERSION_SOURCE)' | cmp -s - $@ || echo '$(VERSION_SOURCE)' >$@

$(BUILD)/obj/version.o: $(BUILD)/obj/version.c
	$(CC) $(CFLAGS) -c -o $@ $<

$(BUILD)/obj/tools.a: $(TOOL) $(CORE)
	rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/htcondor.conf: config/htcondor/installed.conf
	install -D -m 644 $< $@

$(BUILD)/obj/%.o: %.c Makefile | $(BUILD)/obj/.headers
	@mkdir -p $(@D)
	$(CC) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/.headers:
	@printf '#include <%s>\n' uthash.h jansson.h yajl/yajl_parse.h gelf.h Zydis/Zydis.h zip.h zstd.h lz4.h zlib.h \
		curses.h | $(CC) $(CPPFLAGS) -E - >/dev/null || { \
		echo "slotgpu needs some libraries. On Debian: apt-get build-dep ./config/packaging" >&2; exit 1; }
	@mkdir -p $(@D) && touch $@

clean:
	rm -rf $(BUILD)

-include $(SHIM:.o=.d) $(TOOL:.o=.d) $(STARTER:.o=.d) $(FRONT:.o=.d)
include tests/targets.mk
include config/packaging/targets.mk
