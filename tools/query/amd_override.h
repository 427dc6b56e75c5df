/* The variable with which ROCr treats every card as another target. */
#pragma once

#define SG_AMD_OVERRIDE "HSA_OVERRIDE_GFX_VERSION"

/* A value such as "10.3.0" as the kernel would number that target, or 0 if it has another form. */
int sg_parse_amd_target(const char *text);
