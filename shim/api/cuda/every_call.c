/* While parking is on, this takes every call of libcuda's through job/calls.h. */
#include <stdlib.h>
#include <string.h>

#include "api/cuda/parking.h"
#include "core/base/text.h"
#include "hook/thread.h"
#include "hook/trampolines.h"
#include "job/calls.h"

#define MOST_FUNCTIONS 1024

/* Written before anything can reach its trampoline. */
static struct gated_function {
	void *inner;
	uint8_t obstacle; /* that a call makes, or 0 */
	bool is_needless_at_exit;
} functions[MOST_FUNCTIONS];
static unsigned function_count;
static struct sg_mutex lock = SG_MUTEX(NULL);
static atomic_bool is_exiting;

/* ---- What a function does, by the words in its name ---- */

static const struct obstacle_word {
	char text[24];
	enum sg_parking obstacle;
} obstacle_words[] = {
	{"Ipc", SG_PARK_SHARES_MEMORY},
	{"Shareable", SG_PARK_SHARES_MEMORY},
	{"Import", SG_PARK_SHARES_MEMORY},
	{"ExportPointer", SG_PARK_SHARES_MEMORY},
	{"GetHandleForAddress", SG_PARK_SHARES_MEMORY},
	{"PointerSetAttribute", SG_PARK_SHARES_MEMORY}, /* how memory is readied for RDMA */
	{"MulticastCreate", SG_PARK_MULTICAST},
	{"MulticastAdd", SG_PARK_MULTICAST},
	{"Managed", SG_PARK_MANAGED},
	{"cuGraphics", SG_PARK_GRAPHICS},
	{"cuGLCtx", SG_PARK_GRAPHICS},
	{"cuGLRegister", SG_PARK_GRAPHICS},
	{"cuEGLStream", SG_PARK_GRAPHICS},
	{"cuVDPAUCtx", SG_PARK_GRAPHICS},
	{"cuCheckpoint", SG_PARK_REFUSED}, /* the program does that by itself */
};

static bool has_any(const char *name, const char *words)
{
	for (; *words; words += strlen(words) + 1)
		if (strstr(name, words))
			return true;
	return false;
}

/* These touch no GPU, and the first must see its caller's return address. */
static bool stays_outside(const char *name)
{
	return has_any(name, "cuDriverGetVersion\0cuGetErrorName\0cuGetErrorString\0cudbg\0");
}

static struct gated_function judge(const char *name)
{
	struct gated_function function = {
		.is_needless_at_exit = has_any(name, "Destroy\0Unload\0Release\0cuMemFree\0")};

	for (size_t i = 0; i < SG_COUNT(obstacle_words); i++)
		if (strstr(name, obstacle_words[i].text))
			function.obstacle = (uint8_t)obstacle_words[i].obstacle;
	return function;
}

/* ---- A call ---- */

/* No function has more arguments than these, counting a struct as its words. */
#define PARAMETERS                                                                           \
	(uintptr_t a0, uintptr_t a1, uintptr_t a2, uintptr_t a3, uintptr_t a4, uintptr_t a5, \
	 uintptr_t a6, uintptr_t a7, uintptr_t a8, uintptr_t a9, uintptr_t b0, uintptr_t b1, \
	 uintptr_t b2, uintptr_t b3, uintptr_t b4, uintptr_t b5, uintptr_t b6, uintptr_t b7, \
	 double f0, double f1)

typedef CUresult any_function PARAMETERS;

static SG_THREAD_LOCAL const struct gated_function *called;

static CUresult call PARAMETERS
{
	const struct gated_function *function = called;
	CUresult result = CUDA_ERROR_ILLEGAL_STATE;

	/* To take a card back from its neighbours, only to let go of it, could keep an exit
	 * waiting. */
	if (is_exiting && function->is_needless_at_exit && sg_cuda_is_parked)
		return CUDA_SUCCESS;
	sg_calls_enter();
	if (function->obstacle)
		sg_cuda_parking_forbid(function->obstacle);
	if (!sg_cuda_is_parked) /* else its restore has failed */
		result = ((any_function *)function->inner)(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9,
		                                           b0, b1, b2, b3, b4, b5, b6, b7, f0, f1);
	sg_calls_leave();
	return result;
}

/* Returns where the trampoline goes on. */
any_function *sg_before_gated_call(unsigned number);
any_function *sg_before_gated_call(unsigned number)
{
	called = &functions[number];
	return call;
}

#define TRAMPOLINES(count) SG_TRAMPOLINES(count, sg_before_gated_call)
extern char sg_gated_trampolines[] __attribute__((visibility("hidden")));
SG_HIDDEN_ASSEMBLY(sg_gated_trampolines, TRAMPOLINES(MOST_FUNCTIONS));

/* ---- Binding ---- */

static void *trampoline(size_t number)
{
	return sg_gated_trampolines + number * SG_TRAMPOLINE_BYTES;
}

/* NULL if there are too many. The process is then never parked. */
static struct gated_function *add(const char *name)
{
	if (function_count == MOST_FUNCTIONS) {
		sg_cuda_parking_forbid(SG_PARK_REFUSED);
		return NULL;
	}
	functions[function_count] = judge(name);
	return &functions[function_count++];
}

static bool bind_one(struct sg_binder *binder, const char *name, void *unused)
{
	struct gated_function *function = stays_outside(name) ? NULL : add(name);

	(void)unused;
	if (function)
		sg_bind_around(binder, name, &function->inner, trampoline(function - functions));
	return true;
}

void sg_cuda_gate_exports(struct sg_binder *binder)
{
	SG_LOCKED(&lock);

	function_count = 0;
	sg_binder_each_function(binder, bind_one, NULL);
}

void *sg_cuda_gate_function(const char *name, void *address)
{
	if (!address || stays_outside(name) ||
	    (uintptr_t)address - (uintptr_t)trampoline(0) <
	            (size_t)MOST_FUNCTIONS * SG_TRAMPOLINE_BYTES)
		return address;

	SG_LOCKED(&lock);
	struct gated_function *function = functions;

	while (function < functions + function_count && function->inner != address)
		function++;
	if (function == functions + function_count && (function = add(name)))
		function->inner = address;
	return function ? trampoline(function - functions) : address;
}

static void note_exit(void)
{
	is_exiting = true;
}

void sg_cuda_gate_watch_exit(void)
{
	static bool is_watching;

	if (!is_watching)
		is_watching = atexit(note_exit) == 0;
}
