/* What a command line of Apptainer or Singularity asks for. */
#ifndef SG_PROGRAMS_APPTAINER_CALL_H
#define SG_PROGRAMS_APPTAINER_CALL_H

enum sg_apptainer_effect {
	SG_STARTS_CONTAINER = 1,
	SG_OWN_DEV = 2,
	SG_CLEANS_ENV = 4,
	SG_WRITABLE = 8,
	SG_PASSES_FILES =
		16, /* shifted left by a vendor: Apptainer binds its device files itself */
};

/* Returns the effects, or 0 if no container is started. */
unsigned sg_apptainer_call_read(char *const *arguments, char *const *env);

#endif
