#include "slurm/node_line.h"

#include <unistd.h>

#include "core/base/array.h"
#include "util/cli.h"
#include "util/hostlist.h"

/* ---- The name ---- */

struct host_search {
	const char *host;
	int position;
	char *name;
};

static bool count_up_to_host(const char *host, void *context)
{
	struct host_search *search = context;

	search->position++;
	return strcmp(host, search->host) != 0;
}

static bool count_down_to_name(const char *name, void *context)
{
	struct host_search *search = context;

	sg_copy(search->name, SG_HOST_SIZE, name);
	return --search->position > 0;
}

/* A line's names and its host names are two lists that go in step. */
static bool name_by_host(const struct sg_slurm_file *slurm_conf, const char *host,
                         char name[SG_HOST_SIZE])
{
	SG_EACH_SLURM_LINE(line, slurm_conf) {
		const char *names = sg_slurm_line_starts(line, "NodeName");
		const char *hosts = sg_slurm_line_value(line, "NodeHostname") ?: names;
		struct host_search search = {.host = host, .name = name};

		if (names && sg_hostlist_has(hosts, host))
			return sg_hostlist_each(hosts, count_up_to_host, &search) &&
			       sg_hostlist_each(names, count_down_to_name, &search);
	}
	return false;
}

void sg_slurm_node_name_in(const struct sg_slurm_file *slurm_conf, char name[SG_HOST_SIZE])
{
	const char *given = sg_env_setting(environ, "SLURMD_NODENAME");
	char host[SG_HOST_SIZE] = "", short_host[SG_HOST_SIZE];

	gethostname(host, sizeof host - 1);
	SG_FORMAT(short_host, "%.*s", (int)strcspn(host, "."), host);
	if (given ||
	    !(name_by_host(slurm_conf, short_host, name) || name_by_host(slurm_conf, host, name) ||
	      name_by_host(slurm_conf, "localhost", name)))
		sg_copy(name, SG_HOST_SIZE, given ?: short_host);
}

void sg_slurm_node_name(char name[SG_HOST_SIZE])
{
	SG_AUTO_SLURM_FILE struct sg_slurm_file slurm_conf = {0};
	struct sg_error unused; /* without the file, the host's name is the best guess */
	char path[PATH_MAX];

	if (!sg_env_setting(environ, "SLURMD_NODENAME") && sg_slurm_conf_path(path))
		sg_slurm_file_read(&slurm_conf, path, &unused);
	sg_slurm_node_name_in(&slurm_conf, name);
}

/* ---- Gres= ---- */

bool sg_slurm_node_gres(const struct sg_slurm_file *slurm_conf, const char *name, const char **gres)
{
	*gres = "";
	SG_EACH_SLURM_LINE(line, slurm_conf) {
		const char *names = sg_slurm_line_starts(line, "NodeName") ?: "";
		bool is_own = sg_hostlist_has(names, name);

		if (is_own || sg_same_word(names, "DEFAULT"))
			*gres = sg_slurm_line_value(line, "Gres") ?: *gres;
		if (is_own)
			return true;
	}
	return false;
}

bool sg_gres_parse_count(const char *text, int *count)
{
	static const struct {
		char word[4];
		int factor;
	} units[] = {{"", 1},        {"k", 1 << 10},   {"kib", 1 << 10}, {"kb", 1000},
	             {"m", 1 << 20}, {"mib", 1 << 20}, {"mb", 1000000}};
	uint64_t number;
	const char *unit = sg_scan_number(text, &number);

	for (size_t i = 0; unit && i < SG_COUNT(units); i++)
		if (sg_same_word(unit, units[i].word))
			return !__builtin_mul_overflow(number, units[i].factor, count);
	return false;
}

static void add_count(struct sg_gres_counts *counts, const char *type, int count)
{
	int i = 0;

	while (i < counts->count && strcmp(counts->at[i].type ?: "", type ?: "") != 0)
		i++;
	if (i == counts->count) {
		counts->at = sg_or_die(sg_array_grow(counts->at, i, sizeof *counts->at));
		counts->at[counts->count++] = (struct sg_gres_count){type, 0};
	}
	counts->at[i].count = (int)sg_min((uint64_t)counts->at[i].count + count, INT_MAX);
}

/* An item is NAME[:TYPE][:no_consume][:COUNT], and may end in its sockets, as in (S:0-1). */
struct sg_gres_counts sg_gres_counts_parse(const char *gres, const char *name)
{
	struct sg_gres_counts counts = {.text = sg_text("%s", gres)};
	char *rest = counts.text;

	for (char *item; (item = sg_strsep(&rest, ","));) {
		const char *type = NULL;
		int count = 1;

		item[strcspn(item, "(")] = '\0';
		if (!sg_same_word(sg_strsep(&item, ":"), name))
			continue;
		for (const char *field; (field = sg_strsep(&item, ":"));)
			if ((item || !sg_gres_parse_count(field, &count)) &&
			    !sg_same_word(field, "no_consume"))
				type = field;
		add_count(&counts, type, count);
	}
	return counts;
}

void sg_gres_counts_free(struct sg_gres_counts *counts)
{
	free(counts->at);
	free(counts->text);
}
