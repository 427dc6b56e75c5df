#include "condor/reporter.h"

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/scheduler/ad.h"

#define TOTAL "ChirpGPUsTotalSeconds"
#define ROWS "ProvisionedResources"
#define TIMEOUT_S 5
#define RECENT_NS (30 * SG_SECOND) /* recent use covers from once to twice this */

/* ---- Chirp, the starter's protocol ---- */

/* False if the starter offers no such service. */
static bool find_starter(struct sg_chirp *chirp)
{
	const char *path = sg_env_setting(environ, "_CONDOR_CHIRP_CONFIG");
	SG_AUTO_FREE char *text = path ? sg_read_file(path, NULL) : NULL;

	return text && sscanf(text, "%63s %7s %127s", chirp->host, chirp->port, chirp->cookie) == 3;
}

static void disconnect(struct sg_chirp *chirp)
{
	sg_close_at(&chirp->socket);
	chirp->socket = -1;
}

/* Each request is a line, and so is its answer: 0, or the code of a refusal. */
static bool ask(struct sg_chirp *chirp, const char *line)
{
	char answer[32];
	size_t length = 0;

	if (send(chirp->socket, line, strlen(line), MSG_NOSIGNAL) == (ssize_t)strlen(line))
		while (length < sizeof answer && read(chirp->socket, &answer[length], 1) == 1)
			if (answer[length++] == '\n')
				return answer[0] == '0';
	disconnect(chirp);
	return false;
}

static bool connect_to_starter(struct sg_chirp *chirp)
{
	const struct addrinfo wanted = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
	                                .ai_socktype = SOCK_STREAM};
	const struct timeval timeout = {.tv_sec = TIMEOUT_S};
	struct addrinfo *address;
	char line[sizeof chirp->cookie + 16];

	if (getaddrinfo(chirp->host, chirp->port, &wanted, &address) != 0)
		return false;
	chirp->socket = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
	setsockopt(chirp->socket, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
	setsockopt(chirp->socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
	SG_FORMAT(line, "cookie %s\n", chirp->cookie);

	bool is_connected = connect(chirp->socket, address->ai_addr, address->ai_addrlen) == 0 &&
	                    ask(chirp, line);

	freeaddrinfo(address);
	if (!is_connected)
		disconnect(chirp);
	return is_connected;
}

/* The starter sends the value with its next update. Connects if need be; never waits for long. */
static bool set_attribute(struct sg_chirp *chirp, const char *name, const char *value)
{
	struct sg_buffer request = {0};

	if (chirp->socket < 0 && !connect_to_starter(chirp))
		return false;
	sg_buffer_add(&request, "set_job_attr_delayed %s ", name);
	for (; *value; value++)
		sg_buffer_add(&request, "%s%c", *value == ' ' || *value == '\\' ? "\\" : "",
		              *value);
	sg_buffer_add(&request, "\n");

	SG_AUTO_FREE char *line = sg_buffer_take(&request);

	return line && ask(chirp, line);
}

/* ---- The job's figures ---- */

bool sg_reporter_open(struct sg_reporter *reporter)
{
	SG_AUTO_FREE char *job_ad = sg_ad_load(environ, SG_JOB_AD);
	SG_AUTO_FREE char *total = sg_ad_get(job_ad, TOTAL);
	SG_AUTO_FREE char *rows = sg_ad_get(job_ad, ROWS);

	*reporter = (struct sg_reporter){.chirp.socket = -1,
	                                 .earlier_seconds = total ? strtod(total, NULL) : 0};
	reporter->older.at_ns = reporter->newer.at_ns = sg_monotonic_ns();

	/* The user log has a row for each NAME in this list, filled from NAMEUsage. */
	if (rows && !sg_contains_word(rows, "GPUsSeconds") &&
	    !SG_FORMAT(reporter->resources, "\"%s GPUsSeconds\"", rows))
		reporter->resources[0] = '\0';
	return find_starter(&reporter->chirp);
}

static double recent_use(struct sg_reporter *reporter, double seconds)
{
	const struct sg_reading now = {sg_monotonic_ns(), seconds};

	if (now.at_ns - reporter->newer.at_ns >= RECENT_NS) {
		reporter->older = reporter->newer;
		reporter->newer = now;
	}

	double used = seconds > reporter->older.seconds ? seconds - reporter->older.seconds : 0;

	return used * SG_SECOND / (double)sg_max(now.at_ns - reporter->older.at_ns, 1);
}

void sg_reporter_send(struct sg_reporter *reporter, const struct sg_job_ad *ad)
{
	/* Names that start with Chirp are always accepted; others, if the access point allows. */
	const struct {
		const char *name, *standard_name;
		int decimals;
		double value;
		bool is_known;
	} figures[] = {
		{TOTAL, NULL, 3, reporter->earlier_seconds + ad->seconds, true},
		{"ChirpGPUsSeconds", "GPUsSecondsUsage", 3, ad->seconds, ad->is_measured},
		{"ChirpGPUsAverageUsage", "GPUsAverageUsage", 3, ad->average, ad->is_measured},
		{"ChirpGPUsMemoryUsage", "GPUsMemoryUsage", 0, (double)ad->peak_mib, true},
		{"ChirpGPUsRecentUsage", "GPUsUsage", 3, recent_use(reporter, ad->seconds),
	         ad->is_measured},
		{"ChirpGPUsShare", NULL, 4, ad->share, true},
		{"ChirpGPUsMemoryLimit", NULL, 0, (double)ad->cap_mib, ad->cap_mib > 0},
		{"ChirpGPUsIdleSeconds", NULL, 0, ad->idle_seconds, ad->is_measured},
		{"ChirpGPUsPausedSeconds", NULL, 0, ad->paused_seconds, true},
		{"ChirpGPUsParkedSeconds", NULL, 0, ad->parked_seconds, true},
	};
	char value[64];

	for (size_t i = 0; i < SG_COUNT(figures); i++) {
		SG_FORMAT(value, "%.*f", figures[i].decimals, figures[i].value);
		if (!figures[i].is_known)
			SG_COPY(value, "undefined");
		if (!set_attribute(&reporter->chirp, figures[i].name, value))
			return;
		if (figures[i].standard_name)
			set_attribute(&reporter->chirp, figures[i].standard_name, value);
	}
	set_attribute(&reporter->chirp, "ChirpGPUsClass",
	              ad->is_backfill ? "\"backfill\"" : "\"owner\"");
	if (reporter->resources[0] && !reporter->has_told_rows)
		set_attribute(&reporter->chirp, ROWS, reporter->resources);
	reporter->has_told_rows = true;
}
