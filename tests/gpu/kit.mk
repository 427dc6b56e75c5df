# make gpu-kit and make test-gpu. docs/testing.md describes them.

.PHONY: gpu-kit test-gpu hardware-programs

KIT := $(BUILD)/gpu-kit.tar.gz
K := $(T)/kit

# ---- The kit's clients, for a glibc as old as the portable command's ----

KIT_CC = $(OLD_CC) -idirafter /usr/include -idirafter /usr/include/x86_64-linux-gnu -fPIC

$(K)/streams.o: $(STREAM_CLIENT_SOURCES) $(CLIENT_HEADERS)
	@mkdir -p $(@D)
	$(KIT_CC) -r -nostdlib -o $@ $(filter %.c,$^)

$(K)/cu-client: tests/clients/driver.c $(K)/streams.o
	$(KIT_CC) -o $@ $^ -ldl -pthread

# Without exceptions and guards for statics, it needs no libstdc++.
$(K)/cuda-client: tests/clients/runtime.cu $(K)/streams.o
	$(CUDA_13)/bin/nvcc -O2 -gencode arch=compute_90,code=sm_90 -gencode arch=compute_75,code=compute_75 \
		-Xcompiler -fPIC,-fno-exceptions,-fno-threadsafe-statics -c -o $@.o $<
	$(KIT_CC) -o $@ $@.o $(K)/streams.o $(CUDA_13)/lib/libcudart_static.a -ldl -lrt -pthread

# HIP has no portable code. These are the cards whose clock HIP 5's headers can read.
AMD_TARGETS := gfx906 gfx908 gfx90a gfx942 gfx1030

$(K)/hip.o: tests/clients/runtime.cu tests/gpu/amd_builtins.h $(CLIENT_HEADERS)
	@mkdir -p $(@D)
	clang++-19 -x hip $(AMD_TARGETS:%=--offload-arch=%) -mcode-object-version=4 --rocm-path=/usr -nogpulib \
		-include tests/gpu/amd_builtins.h -O2 -fPIC -fno-exceptions -c -o $@ $<

$(K)/hip5-client: LIBHIP = /usr/lib/x86_64-linux-gnu/libamdhip64.so.5
$(K)/hip6-client: LIBHIP = $(RIG_CACHE)/hip6/lib/libamdhip64.so.6
$(K)/hip7-client: LIBHIP = $(RIG_CACHE)/hip7/usr/lib/x86_64-linux-gnu/libamdhip64.so.7
$(K)/hip%-client: $(K)/hip.o $(K)/streams.o
	$(KIT_CC) -o $@ $^ $(LIBHIP) -pthread -Wl,--allow-shlib-undefined,--enable-new-dtags,-rpath,/opt/rocm/lib

KIT_CLIENTS := $(patsubst %,$(K)/%-client,cu cuda hip5 hip6 hip7)
KIT_SCRIPTS := $(wildcard tests/gpu/*.py) $(patsubst %,tests/harness/%.py,simnode gpuapi allocators frameworks holder)

$(KIT): $(KIT_CLIENTS) $(KIT_SCRIPTS) tests/gpu/pack tests/gpu/run $(BUILD)/slotgpu $(BUILD)/slotgpu-main $(BUILD)/libslotgpu.so
	portable=$$($(MAKE) --no-print-directory -s portable PACKAGES=$(K)) && \
		tests/gpu/pack $@ "$$portable" $(CUDA_13)/../.. $(KIT_CLIENTS) $(KIT_SCRIPTS)

gpu-kit:
	@tests/sim/setup build glibc217 old_libelf old_libzip cudart hip5 hip6 hip7 kit
	@$(AGAIN) $(KIT)
	@echo $(KIT)

# ---- The same checks from this tree. It installs nothing, as a GPU node may be offline. ----

hardware-programs: $(BUILD)/slotgpu $(BUILD)/libslotgpu.so $(HARDWARE_PROGRAMS)
	install -D -t $(T)/hardware $(BUILD)/slotgpu $(BUILD)/slotgpu-main $(BUILD)/libslotgpu.so $(filter $(T)/bin/cu%,$^)

CHECK_FLAGS = --report $(BUILD)/gpu-report.txt $(CHECKS)

test-gpu:
	@if $(MAKE) -s $(BUILD)/obj/.headers 2>/dev/null; then \
		$(AGAIN) hardware-programs && python3 -B tests/gpu/check.py --programs $(T)/hardware $(CHECK_FLAGS); \
	elif [ -e $(KIT) ]; then \
		echo "This machine lacks the headers to build slotgpu, so the checks are those of $(KIT)." && \
		tar -C $(BUILD) -xf $(KIT) && $(BUILD)/gpu-kit/run $(CHECK_FLAGS); \
	else \
		echo "slotgpu: this machine lacks the headers to build it; run \`make gpu-kit\` on one with a" \
			"network, and copy $(KIT) here" >&2; exit 1; \
	fi
