/* Reads the ads that HTCondor's starter leaves for a job, as lines of `Name = value`. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define SG_JOB_AD "_CONDOR_JOB_AD"
#define SG_MACHINE_AD "_CONDOR_MACHINE_AD"

/* What `slotgpu condor config` puts into the machine's ad, where no job can change it. */
#define SG_AD_SHARES "SlotgpuShares"            /* how many shares a card has */
#define SG_AD_SHARE_MEMORY "SlotgpuShareMemory" /* the cap that one share gives */
#define SG_AD_PILOT "SlotgpuPilot"              /* the marker of the job that the startd is in */
#define SG_AD_SITE_WRAPPER "SlotgpuSiteWrapper"
#define SG_AD_MEMORY "GPUMem" /* the resource, in MiB */

/* What the inventory puts there. It lasts until the startd restarts, as its offer does. */
#define SG_AD_LAYOUT "SlotgpuLayout"          /* names the drop-in that it started with */
#define SG_AD_SHARED "SlotgpuSharedGPUs"      /* the cards that serve slivers too */
#define SG_AD_BACKFILL "SlotgpuBackfillSlots" /* on each card, each with a copy of its id */

/* The files whose places are the site's to choose, and where the machine's ad names them. */
enum { SG_SITE_POLICY, SG_SITE_MAP, SG_SITE_STATE, SG_SITE_FILE_COUNT };

extern const struct sg_site_file {
	char variable[20], attribute[20];
} sg_site_files[SG_SITE_FILE_COUNT];

/* The text of the ad that the variable names, for the caller to free; or NULL. */
char *sg_ad_load(char *const *env, const char *variable);

/* The attribute's value without its quotes, for the caller to free; or NULL. `ad` may be NULL. */
char *sg_ad_get(const char *ad, const char *name);

/* The same into a buffer, which is emptied if there is no such attribute. */
void sg_ad_copy(const char *ad, const char *name, char *text, size_t size);
#define SG_AD_COPY(array, ad, name) sg_ad_copy(ad, name, array, sizeof(array))

/* The attribute if it is a whole number from 0, else `otherwise`. */
int sg_ad_int(const char *ad, const char *name, int otherwise);

/* How often the first item of `item` is in a list with commas or spaces. Either may be NULL. */
int sg_ad_list_count(const char *list, const char *item);
