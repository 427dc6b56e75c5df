# The programs that tests run, under $(T). Each is built only if `tests/sim/setup` got its stack.

T := $(BUILD)/tests
TEST_CFLAGS = -std=gnu11 -D_GNU_SOURCE -O2 -g -Wall -Wextra $(if $(WERROR),-Werror)
have = $(wildcard $(RIG_CACHE)/$(1)/.complete)

# ---- The simulated drivers, and stand-ins for what they cannot give ----

DRIVER := tests/sim/driver
SIMULATOR := $(filter-out %/truth.c,$(wildcard $(DRIVER)/*.c))
TABLE := $(DRIVER)/gpus.c $(DRIVER)/util.c
DRIVER_HEADERS := $(wildcard $(DRIVER)/*.h)
PRELOAD_FLAGS = -shared -fPIC -fvisibility=hidden -Wl,-z,defs -pthread

# <linux/kfd_ioctl.h> includes <drm/drm.h>, which Debian installs as <libdrm/drm.h>.
$(T)/include/drm:
	@mkdir -p $(@D)
	ln -sfn /usr/include/libdrm $@

$(T)/lib/libgpusim.so: $(SIMULATOR) $(DRIVER_HEADERS) | $(T)/include/drm
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -isystem $(T)/include $(PRELOAD_FLAGS) -Wl,-z,now -o $@ $(filter %.c,$^)

$(T)/lib/libslowclock.so: tests/standin/slow_clock.c
$(T)/lib/libsetclock.so: tests/standin/set_clock.c
$(T)/lib/libsparse.so: tests/standin/sparse.c
$(T)/lib/libslowclock.so $(T)/lib/libsetclock.so $(T)/lib/libsparse.so:
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) $(PRELOAD_FLAGS) -o $@ $<

$(T)/libexec/truth: $(DRIVER)/truth.c $(DRIVER)/ledger.c $(TABLE) $(DRIVER_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -o $@ $(filter %.c,$^) -pthread

$(T)/mig/%: tests/standin/mig.c shim/abi/nvml.h $(TABLE) $(DRIVER_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -Ishim -I$(DRIVER) $(PRELOAD_FLAGS) -Wl,-soname,$* -o $@ $(filter %.c,$^)

$(T)/lib/libstandin-opencl.so: $(wildcard tests/standin/opencl*) $(DRIVER)/engine.c $(DRIVER)/ledger.c \
		$(TABLE) $(DRIVER_HEADERS)
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -I$(DRIVER) $(PRELOAD_FLAGS) -o $@ $(filter %.c,$^)

# The stand-in exports what the system's ROCr does. Its copy of that one has a name that the shim passes over.
ROCR = $(shell $(CC) -print-file-name=libhsa-runtime64.so.1)

$(T)/include/rocr_exports.def:
	@mkdir -p $(@D)
	nm -D --defined-only $(ROCR) | sed -n 's/.* T \(hsa_[a-z0-9_]*\).*/FORWARD(\1)/p' >$@

STANDIN_ROCRS := $(T)/rocr-new/libhsa-runtime64.so.1 $(T)/rocr-unknown/libhsa-runtime64.so.1
$(T)/rocr-unknown/libhsa-runtime64.so.1: ROCR_FLAGS = -DWITH_UNKNOWN_WAY
$(STANDIN_ROCRS): tests/standin/rocr.c tests/clients/hsa_new.h $(T)/include/rocr_exports.def
	@mkdir -p $(@D)
	LC_ALL=C sed 's/libhsa-runtime64/libold-runtime64/g' $(ROCR) >$(@D)/libold-runtime64.so.1
	echo 'ROCR_1 { global: hsa_*; local: *; };' >$(@D)/exports.map
	$(CC) $(TEST_CFLAGS) $(ROCR_FLAGS) -I$(T)/include $(PRELOAD_FLAGS) -Wl,-soname,$(@F) \
		-Wl,--version-script=$(@D)/exports.map -o $@ $< -ldl

$(T)/bin/lsmod: tests/sim/lsmod
	install -D -m 755 $< $@

$(T)/bin/amd-smi $(T)/bin/rocm-smi: tests/sim/smi-command
	install -D -m 755 $< $@

# ---- Clients ----

# Every client has the verbs of $(CLIENT). Those of CUDA and HIP share more, and link $(STREAM_CLIENT).
CLIENT := $(T)/obj/client.o
STREAM_CLIENT := $(T)/obj/stream_client.o
CLIENT_SOURCES := $(patsubst %,tests/clients/%.c,client devices burn hazards costs steps)
STREAM_CLIENT_SOURCES := $(CLIENT_SOURCES) $(wildcard tests/clients/stream_*.c)
CLIENT_HEADERS := $(wildcard tests/clients/*.h tests/clients/*.def)
LIBCUDA := $(RIG_CACHE)/cuda/cuda-compat/libcuda.so.1
CUDA_13 := $(RIG_CACHE)/cudart/13/nvidia/cu13
NVCC ?= $(firstword $(wildcard $(CUDA_13)/bin/nvcc /usr/local/cuda/bin/nvcc) $(shell command -v nvcc))
HIPCC ?= $(firstword $(wildcard /opt/rocm/bin/hipcc) $(shell command -v hipcc))
BITCODE = $(dir $(shell dpkg -L rocm-device-libs | grep '/ocml.bc$$'))

$(CLIENT): $(CLIENT_SOURCES)
$(STREAM_CLIENT): $(STREAM_CLIENT_SOURCES)
$(CLIENT) $(STREAM_CLIENT): $(CLIENT_HEADERS)
	@mkdir -p $(@D) $(addprefix $(T)/,bin lib hip5 hip6 hip7 hardware)
	$(CC) $(TEST_CFLAGS) -fPIC -r -nostdlib -o $@ $(filter %.c,$^)

$(T)/bin/cl-client: tests/clients/opencl.c tests/clients/opencl_ways.c $(CLIENT)
	$(CC) $(TEST_CFLAGS) -o $@ $^ -lOpenCL -pthread

$(T)/bin/hsa-client: tests/clients/hsa.c tests/clients/hsa_ways.c $(CLIENT)
	$(CC) $(TEST_CFLAGS) -o $@ $^ -lhsa-runtime64 -ldl -pthread

$(T)/bin/cu-client: tests/clients/driver.c $(STREAM_CLIENT)
	$(CC) $(TEST_CFLAGS) -o $@ $^ -ldl -pthread

$(T)/bin/cuda-client: tests/clients/runtime.cu $(STREAM_CLIENT)
	$(NVCC) -O2 -gencode arch=compute_90,code=sm_90 -gencode arch=compute_75,code=compute_75 \
		-cudart static -L$(dir $(NVCC))../lib -Xcompiler -Wall,-Wextra -o $@ $^

$(T)/bin/linked-lazily: LINK_FLAGS = -Wl,-z,lazy
$(T)/bin/linked-now: LINK_FLAGS = -fno-plt -Wl,-z,now
$(T)/bin/linked-profiled: LINK_FLAGS = -pg -rdynamic
$(T)/lib/linked-plugin.so: LINK_FLAGS = -shared -fPIC -Wl,-z,now
LINKED := $(addprefix $(T)/,bin/linked-lazily bin/linked-now bin/linked-profiled lib/linked-plugin.so)
$(LINKED): tests/clients/linked.c | $(CLIENT)
	$(CC) $(TEST_CFLAGS) $(LINK_FLAGS) -o $@ $< $(LIBCUDA)

# One object, built with HIP 5's headers, links against every runtime.
$(T)/obj/hip.o: tests/clients/runtime.cu $(STREAM_CLIENT)
	clang++-15 -x hip --offload-arch=gfx90a --rocm-path=/usr --rocm-device-lib-path=$(BITCODE) \
		-O2 -fPIC -Wall -Wextra -c -o $@ $<

$(T)/hip5/hip-client: LIBHIP = -lamdhip64
$(T)/hip6/hip-client: LIBHIP = $(RIG_CACHE)/hip6/lib/libamdhip64.so.6
$(T)/hip7/hip-client.bin: LIBHIP = $(RIG_CACHE)/hip7/usr/lib/x86_64-linux-gnu/libamdhip64.so.7
$(T)/hip5/hip-client $(T)/hip6/hip-client $(T)/hip7/hip-client.bin: $(T)/obj/hip.o $(STREAM_CLIENT)
	$(CC) -o $@ $^ $(LIBHIP) -pthread -Wl,--allow-shlib-undefined

$(T)/hip7/hip-client: tests/sim/hip7-client $(T)/hip7/hip-client.bin
	install -m 755 $< $@

$(T)/hardware/hip-client: tests/clients/runtime.cu $(STREAM_CLIENT)
	$(HIPCC) -O2 -x hip -c -o $@.o $<
	$(HIPCC) -o $@ $@.o $(STREAM_CLIENT) -pthread

# ---- A container image with glibc 2.17, and the simulator and two clients built for that ----

IMAGE := $(T)/image
OLD_LIBC := $(RIG_CACHE)/glibc217/x86_64-conda-linux-gnu/sysroot
OLD_CC = $(CC) $(TEST_CFLAGS) -static-libgcc -nostdinc -isystem $(shell $(CC) -print-file-name=include) \
	-isystem $(T)/include -isystem $(T)/include/kernel -isystem $(OLD_LIBC)/usr/include \
	--sysroot=$(OLD_LIBC) -B$(OLD_LIBC)/usr/lib64 -L$(OLD_LIBC)/usr/lib64 -L$(OLD_LIBC)/lib64
OLD_CLIENT := $(STREAM_CLIENT_SOURCES)

$(IMAGE)/.complete: tests/sim/image-environment.sh tests/programs.mk $(T)/lib/libgpusim.so \
		$(T)/bin/cu-client $(T)/obj/hip.o
	rm -rf $(IMAGE)
	mkdir -p $(addprefix $(IMAGE)/,bin lib64 etc dev proc sys tmp var/tmp) $(T)/include/kernel
	ln -sfn $(addprefix /usr/include/,linux libdrm asm-generic x86_64-linux-gnu/asm) $(T)/include/kernel
	cp -P $(OLD_LIBC)/lib64/ld-* $(OLD_LIBC)/lib64/lib[cm][.-]* \
		$(foreach name,dl pthread rt util,$(OLD_LIBC)/lib64/lib$(name)[.-]*) $(IMAGE)/lib64
	cp /bin/busybox $(IMAGE)/bin
	for name in sh env ls cat sleep; do ln -s busybox $(IMAGE)/bin/$$name; done
	install -D $< $(IMAGE)/.singularity.d/env/90-environment.sh
	printf '#!/bin/sh\n' | install -D /dev/stdin $(IMAGE)/.singularity.d/actions/test
	touch $(IMAGE)/etc/passwd $(IMAGE)/etc/group $(IMAGE)/.singularity.d/env/99-base.sh
	echo /lib64/libgpusim.so >$(IMAGE)/etc/ld.so.preload
	$(OLD_CC) -fno-inline -include $(DRIVER)/old_libc.h $(PRELOAD_FLAGS) -Wl,-z,now \
		-o $(IMAGE)/lib64/libgpusim.so $(SIMULATOR) -ldl
	$(OLD_CC) -o $(IMAGE)/bin/cu-client tests/clients/driver.c $(OLD_CLIENT) -ldl -pthread
	$(OLD_CC) -o $(IMAGE)/bin/hip-client $(T)/obj/hip.o $(OLD_CLIENT) -pthread \
		$(RIG_CACHE)/hip6/lib/libamdhip64.so.6 -Wl,--allow-shlib-undefined
	touch $@

# ---- Unit tests ----

UNIT_TESTS := $(patsubst tests/%.c,$(T)/%,$(wildcard tests/unit/*/test_*.c))

$(T)/unit/%: tests/unit/%.c tests/unit/support.c tests/unit/support.h $(BUILD)/obj/tools.a
	@mkdir -p $(@D)
	$(CC) $(TEST_CFLAGS) -Ishim -Itools -Itests/unit -o $@ $(filter %.c %.o,$^) $(BUILD)/obj/tools.a $(UNIT_FLAGS) -lcmocka -pthread

$(T)/unit/hsa/test_stamps: $(addprefix shim/,api/hsa/stamps.c api/hsa/stamps.h api/hsa/queues.h \
	job/time/estimate.c job/time/estimate.h)
$(T)/unit/hsa/test_stamps: UNIT_FLAGS := -ffunction-sections -Wl,--gc-sections,--wrap=sg_monotonic_ns
$(T)/unit/time/test_estimate: $(addprefix shim/job/time/,estimate.c estimate.h)
$(T)/unit/time/test_pace: $(addprefix shim/job/time/,pace.c pace.h stall.c stall.h estimate.c estimate.h)
$(T)/unit/time/test_pace: UNIT_FLAGS := -Wl,--wrap=sg_monotonic_ns

SIM_PROGRAMS := $(T)/bin/cu-client $(T)/lib/libsetclock.so \
	$(if $(call have,sim),$(addprefix $(T)/,lib/libgpusim.so lib/libslowclock.so libexec/truth bin/lsmod \
		lib/libsparse.so mig/libcuda.so.1 mig/libnvidia-ml.so.1)) \
	$(if $(call have,opencl),$(T)/bin/cl-client $(T)/lib/libstandin-opencl.so) \
	$(if $(call have,smi),$(T)/bin/amd-smi $(T)/bin/rocm-smi) \
	$(if $(call have,cuda),$(LINKED)) \
	$(if $(call have,cudart),$(T)/bin/cuda-client) \
	$(if $(and $(call have,glibc217),$(call have,hip5),$(call have,hip6)),$(IMAGE)/.complete) \
	$(if $(call have,hip5),$(T)/hip5/hip-client $(T)/bin/hsa-client $(STANDIN_ROCRS) \
		$(if $(call have,hip6),$(T)/hip6/hip-client) $(if $(call have,hip7),$(T)/hip7/hip-client))

HARDWARE_PROGRAMS := $(T)/bin/cu-client $(if $(NVCC),$(T)/bin/cuda-client) \
	$(if $(wildcard /usr/include/CL/cl.h),$(T)/bin/cl-client) \
	$(if $(and $(HIPCC),$(wildcard /sys/class/kfd)),$(T)/hardware/hip-client)
