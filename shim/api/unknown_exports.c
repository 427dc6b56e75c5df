#include "api/unknown_exports.h"

#include <errno.h>

#include "api/export_names.h"
#include "core/base/system.h"
#include "core/base/text.h"
#include "hook/trampolines.h"
#include "job/recorder.h"
#include "job/time/gate.h"
#include "job/time/meter.h"

#define MOST_WATCHED 128

/* Written only while a library is bound, before anything can reach the trampoline. */
static struct watched {
	const struct sg_library *library; /* NULL if the entry is free */
	const char *name;                 /* in that library's memory */
	void *real;
	enum sg_export_kind kind;
	atomic_bool is_reported;
} watched[MOST_WATCHED];

static const char *consequence(enum sg_export_kind kind)
{
	return kind == SG_EXPORT_ALLOCATION ? "its memory may be neither recorded nor capped"
	                                    : "its GPU time may be neither recorded nor limited";
}

/* Returns where the trampoline goes on. */
void *sg_before_unknown_call(unsigned number);
void *sg_before_unknown_call(unsigned number)
{
	SG_KEEP_ERRNO;
	struct watched *function = &watched[number];

	if (!function->is_reported && !atomic_exchange(&function->is_reported, true))
		sg_recorder_degrade(
			"this process calls %.120s, which this slotgpu does not know, so %s; "
			"look for a newer slotgpu",
			function->name, consequence(function->kind));
	if (function->kind == SG_EXPORT_WORK && sg_gate_is_closed & SG_GATE_METER_IDLE)
		sg_meter_wake();
	return function->real;
}

#define TRAMPOLINES(count) SG_TRAMPOLINES(count, sg_before_unknown_call)
extern char sg_trampolines[] __attribute__((visibility("hidden")));
SG_HIDDEN_ASSEMBLY(sg_trampolines, TRAMPOLINES(MOST_WATCHED));

static bool watch(struct sg_binder *binder, const char *name, void *library)
{
	enum sg_export_kind kind = sg_export_kind(name);

	if (kind == SG_EXPORT_HARMLESS)
		return true;
	for (size_t i = 0; i < MOST_WATCHED; i++) {
		if (watched[i].library)
			continue;
		watched[i] = (struct watched){.library = library, .name = name, .kind = kind};
		sg_bind(binder, name, &watched[i].real, sg_trampolines + i * SG_TRAMPOLINE_BYTES);
		return true;
	}
	return false;
}

bool sg_watch_unknown_exports(struct sg_library *library, struct sg_binder *binder)
{
	/* These are from a copy that has been unloaded. */
	for (size_t i = 0; i < MOST_WATCHED; i++)
		if (watched[i].library == library)
			watched[i].library = NULL;
	return sg_binder_each_unwrapped(binder, watch, library);
}
