/* Asks the vendors' runtimes what they see, each in a child, so that none can crash or hang us. */
#pragma once

#include "core/base/error.h"
#include "core/gpu/opencl_device.h"

/* A vendor's first API is the one that programs compute with. OpenCL comes last. */
#define SG_APIS(API)           \
	API(SG_API_CUDA, cuda) \
	API(SG_API_NVML, nvml) \
	API(SG_API_HIP, hip)   \
	API(SG_API_OPENCL, opencl)

enum sg_api { SG_APIS(SG_ENUMERATOR) SG_API_COUNT };

#define SG_ALL_APIS ((1u << SG_API_COUNT) - 1)
#define SG_EACH_API(api) for (enum sg_api api = 0; (api) < SG_API_COUNT; (api)++)

/* What a card can do. A number that is not known is 0, and a text is empty. */
struct sg_properties {
	char architecture[SG_ARCHITECTURE_SIZE]; /* sm_90, gfx90a */
	int capability_major, capability_minor;
	int compute_units, clock_mhz, warp_size;
	bool has_ecc, has_xnack;
	int api_version;         /* the driver's newest: 12040 is CUDA 12.4, 60342134 HIP 6.3 */
	char driver_version[32]; /* NVIDIA's, such as 535.104.05 */
};

/* A device as one runtime describes it. Each API fills in what it knows. */
struct sg_runtime_device {
	enum sg_api api;
	int index; /* in OpenCL, among the GPUs of all platforms; a MIG instance has none in NVML */
	int minor; /* only NVML tells */
	struct sg_opencl_device device;
	struct sg_properties properties;
	bool is_split, forbids_compute, is_exclusive; /* only NVML tells: MIG and compute modes */
};

#define SG_QUERY_TEXT_SIZE 512

enum sg_query_end { SG_NOT_ASKED, SG_ANSWERED, SG_CRASHED, SG_HUNG, SG_QUIT };

/* How asking one runtime went. Text that does not apply is empty. */
struct sg_query_status {
	enum sg_query_end end;
	int signal;        /* of a crash */
	bool hooks_failed; /* the shim could not confine the runtime */

	/* The files that were loaded, as the loader found them. HIP brings the last two. */
	char library[SG_QUERY_TEXT_SIZE], rocr[SG_QUERY_TEXT_SIZE], comgr[SG_QUERY_TEXT_SIZE];

	/* The loader's words about a library that is there, but cannot be loaded. */
	char load_error[SG_QUERY_TEXT_SIZE];

	/* The first call that failed, its result, and the runtime's words for that. */
	char failed_call[48], code_name[96];
	int code;

	char output[SG_QUERY_TEXT_SIZE]; /* the start of what it printed */
};

struct sg_runtime_query {
	struct sg_runtime_device *at;
	size_t count;
	bool has_answered[SG_API_COUNT];
	struct sg_query_status statuses[SG_API_COUNT];
};

/* How one API is asked. It is defined in the file with its vendor's name. */
struct sg_runtime {
	const char *word, *title;  /* as a JSON key, and as people write it */
	enum sg_vendor vendor;     /* SG_OPENCL: it serves any */
	const char *libraries[6];  /* tried in this order; NULL-terminated */
	const char *debug_command; /* tells a person more about a failure */
	void (*enumerate)(void);   /* calls sg_runtime_report for each device */

	/* These may be NULL. `add_gpus` adds those that sysfs does not show. */
	const char *(*name_code)(int code);
	void (*add_gpus)(const struct sg_runtime_query *query, struct sg_gpus *node);
	struct sg_properties (*properties)(const struct sg_runtime_query *query,
	                                   const struct sg_gpu *gpu);
};

#define SG_DECLARE_RUNTIME(constant, name) extern const struct sg_runtime sg_##name##_runtime;
SG_APIS(SG_DECLARE_RUNTIME)

extern const struct sg_runtime *const sg_runtimes[SG_API_COUNT];

/* The API that programs compute with on that vendor's GPUs: OpenCL, if it has none of its own. */
enum sg_api sg_vendor_api(enum sg_vendor vendor);

/*
 * Asks those APIs (a bit for each) that could show one of `node`'s GPUs. Warns about any that
 * crashes or does not answer in time. SLOTGPU_PROBE_TIMEOUT gives the seconds.
 */
void sg_runtime_query_run(struct sg_runtime_query *query, unsigned apis,
                          const struct sg_gpus *node);

/* The same for all of the node's cards at their full size, also from inside a job. */
void sg_runtime_query_run_for_node(struct sg_runtime_query *query, unsigned apis,
                                   const struct sg_gpus *node);

void sg_runtime_query_free(struct sg_runtime_query *query);

#define SG_AUTO_QUERY __attribute__((cleanup(sg_runtime_query_free)))

/* The conditions under which the runtimes are asked. */
struct sg_runtime_query_setting {
	unsigned apis;
	bool keeps_variables; /* the visibility variables, which are otherwise unset */

	/* Unless NULL, each child starts afresh in that environment, under that shim. */
	char **env;
	const char *shim;

	bool is_for_node; /* as in sg_runtime_query_run_for_node */
};

/* Asks all of the setting's APIs, and prints nothing: the statuses tell what went wrong. */
void sg_runtime_query_run_in(struct sg_runtime_query *query,
                             const struct sg_runtime_query_setting *setting);

/* Whether the runtime crashed, hung or quit, and if so a sentence that says it. */
bool sg_query_has_died(const struct sg_query_status *status, enum sg_api api, struct sg_error *how);

/* A child that starts afresh is run as `slotgpu doctor --probe=ARGUMENT`, which must call this. */
_Noreturn void sg_runtime_query_serve(const char *argument);
