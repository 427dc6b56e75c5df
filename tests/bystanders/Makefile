# The programs of the bystander tests, for one C library. Run in the directory that is to hold them:
# make -f THIS_FILE CC=... [all] [profiled]

HERE := $(dir $(lastword $(MAKEFILE_LIST)))
VPATH := $(HERE)
COMPILE = $(CC) -std=gnu11 -D_GNU_SOURCE -O1 -Wall -Wextra -Werror $(FLAGS) -o $@ $< \
	-Wl,--no-as-needed $(LIBRARIES) -ldl -pthread
SHARED := -shared -fPIC

VENDORS := libcuda.so.1 libcuda-1a2b.so.1 no-init.so old-hash.so one-segment.so second-copy.so
LINKED := linked-lazily linked-now linked-no-plt linked-no-pie plugin.so
PRELOADS := preload.so preload-dlsym.so
OTHERS := namesake.so beside/libbeside.so

.PHONY: all profiled
all: $(VENDORS) $(LINKED) $(OTHERS) routes innocent starter
profiled: routes-profiled linked-profiled

$(VENDORS): SONAME = libcuda.so.1
$(VENDORS): FLAGS = $(SHARED) -Wl,-soname,$(SONAME) -Wl,--version-script=$(HERE)vendor.map $(LAYOUT)
libcuda-1a2b.so.1: SONAME = $@
no-init.so: LAYOUT = -nostartfiles
old-hash.so: LAYOUT = -Wl,--hash-style=sysv
one-segment.so: LAYOUT = -Wl,-z,noseparate-code,-z,norelro
$(VENDORS): vendor.c vendor.h vendor.map
	$(COMPILE)

linked-lazily: private FLAGS = -Wl,-z,lazy
linked-now: private FLAGS = -Wl,-z,now
linked-no-plt: private FLAGS = -fno-plt
linked-no-pie: private FLAGS = -fno-pie -no-pie
plugin.so: private FLAGS = $(SHARED)
linked-profiled routes-profiled: private FLAGS = -pg -rdynamic
$(LINKED) linked-profiled: private LIBRARIES = ./libcuda.so.1
$(LINKED) linked-profiled: linked.c vendor.h libcuda.so.1
	$(COMPILE)

routes routes-profiled: routes.c vendor.h
	$(COMPILE)

innocent: innocent.c vendor.h
	$(COMPILE)

starter: starter.c
	$(COMPILE)

$(OTHERS): FLAGS = $(SHARED) -Wl,-rpath,'$$ORIGIN/beside'
$(OTHERS): namesake.c vendor.h
	@mkdir -p $(@D)
	$(COMPILE)

preload.so: FLAGS = $(SHARED)
preload-dlsym.so: FLAGS = $(SHARED) -DWRAPS_DLSYM
$(PRELOADS): preload.c vendor.h
	$(COMPILE)
