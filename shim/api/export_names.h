/* What a function that no table of hooks lists probably does, judged by its name alone. */
#ifndef SG_API_EXPORT_NAMES_H
#define SG_API_EXPORT_NAMES_H

enum sg_export_kind {
	SG_EXPORT_HARMLESS,   /* or handled at a lower level */
	SG_EXPORT_WORK,       /* a launch, a copy or a fill */
	SG_EXPORT_ALLOCATION, /* of GPU memory */
	SG_EXPORT_QUEUE,      /* makes a queue, a stream or a context */
	SG_EXPORT_CAPTURE,    /* begins or ends one */
};

/* `symbol` is an export of libcuda, HIP or ROCr. */
enum sg_export_kind sg_export_kind(const char *symbol);

#endif
