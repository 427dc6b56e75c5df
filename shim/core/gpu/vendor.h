/*
 * The vendor table: what the library and the command know of each make of GPU. A vendor's row is
 * in the file with its name. docs/architecture.md has the steps for adding one.
 */
#pragma once

#include <stdbool.h>

#define SG_VENDORS(VENDOR)        \
	VENDOR(SG_NVIDIA, nvidia) \
	VENDOR(SG_AMD, amd)

/* The variables through which the vendors' runtimes are told to hide GPUs. */
#define SG_VARIABLES(VARIABLE)                            \
	VARIABLE(SG_CUDA_VISIBLE, "CUDA_VISIBLE_DEVICES") \
	VARIABLE(SG_HIP_VISIBLE, "HIP_VISIBLE_DEVICES")   \
	VARIABLE(SG_ROCR_VISIBLE, "ROCR_VISIBLE_DEVICES") \
	VARIABLE(SG_ORDINAL, "GPU_DEVICE_ORDINAL")

#define SG_ENUMERATOR(constant, ...) constant,

/* SG_OPENCL stands for devices that are known only by their place in an OpenCL platform. */
enum sg_vendor { SG_VENDORS(SG_ENUMERATOR) SG_OPENCL, SG_VENDOR_COUNT };
enum sg_variable { SG_VARIABLES(SG_ENUMERATOR) SG_VARIABLE_COUNT };

/* Leaves out SG_OPENCL, which has no driver, no device files and no runtime of its own. */
#define SG_EACH_VENDOR(vendor) for (enum sg_vendor vendor = 0; (vendor) < SG_OPENCL; (vendor)++)

/* How a visibility list is parsed. All agree that a bad entry ends it, but not on what is bad. */
enum sg_dialect { SG_LIKE_HIP, SG_LIKE_ROCR, SG_LIKE_LIBCUDA };

/*
 * Who is about to list the GPUs: the driver's library alone (libcuda, or ROCr as OpenMP uses it),
 * the runtime above it (HIP), or OpenCL.
 */
enum sg_reader { SG_READ_DRIVER, SG_READ_RUNTIME, SG_READ_OPENCL };

#define SG_MOST_SHARED_FILES 3
#define SG_MOST_TRACED_PREFIXES 10

struct sg_gpu_search;
struct sg_variables;
struct sg_visible;

/* Text is in arrays, as each pointer costs every process a relocation. What is unused is empty. */
struct sg_vendor_row {
	unsigned marker_number; /* stored in running jobs, so it never changes */
	char word[8];           /* in JSON, and in names such as amd:0 */
	char title[8];          /* in messages */
	char index_prefix[8];   /* in HTCondor's names, such as CUDA0 */
	char pci_vendor[8];     /* as sysfs prints it */

	/* Adds the vendor's cards to the search. */
	void (*discover)(struct sg_gpu_search *search);
	bool is_indexed_by_address; /* else `discover` sets each card's runtime_index */
	bool puts_fastest_first;    /* its runtime does, when no list says otherwise */

	char device_file_stem[24]; /* a card's minor number follows */
	bool makes_device_files;   /* its libraries make those that are missing */

	/* The device files that all of its cards need. No runtime starts without the first. */
	char shared_files[SG_MOST_SHARED_FILES][24];

	enum sg_variable driver_variable; /* the driver's library reads it, through getenv */
	enum sg_dialect driver_dialect;   /* of that one; any other is read as HIP would */
	enum sg_variable index_variable;  /* a job gets 0,1,... in it */

	/* Chooses any further variable that applies for that reader. May be NULL. */
	void (*choose_variables)(const struct sg_variables *own, enum sg_reader reader,
	                         struct sg_visible *visible);

	/* The libraries that apply such a variable by themselves, from `environ`. */
	char runtime_library[16], opencl_library[16];

	/* How the names of its libraries, device files and variables start, for a trace. */
	char traced_prefixes[SG_MOST_TRACED_PREFIXES][16];
};

#define SG_DECLARE_VENDOR(constant, name) extern const struct sg_vendor_row sg_##name##_vendor;
SG_VENDORS(SG_DECLARE_VENDOR)

const struct sg_vendor_row *sg_vendor(enum sg_vendor vendor);

extern const char sg_variable_names[SG_VARIABLE_COUNT][24];
