/* slotgpu set: changes a running job's limits. */
#include <inttypes.h>

#include "control/target.h"
#include "records/node_cards.h"
#include "util/cli.h"

#define EACH_GPU(gpu, ledger)                                                   \
	for (const struct sg_ledger_gpu *(gpu) = (ledger)->gpus;                \
	     (gpu) < (ledger)->gpus + (ledger)->identity.gpu_capacity; (gpu)++) \
		if ((gpu)->is_described)

static struct sg_limits parse(int argc, char **argv)
{
	static const char *const names[] = {SG_LIMIT_KEYS};
	struct sg_option options[SG_LIMIT_KEY_COUNT + 1] = {0};
	struct sg_limits asked = {0};
	struct sg_error error;

	for (int key = 0; key < SG_LIMIT_KEY_COUNT; key++)
		options[key] = (struct sg_option){names[key], .key = key + 1,
		                                  .has_arg = required_argument};
	for (int key; (key = sg_next_option(argc, argv, options) - 1) >= 0;) {
		struct sg_limits one = {0};

		if (!sg_limits_parse(&one, key, optarg, &error))
			sg_usage_error("--%s: %s", names[key], error.text);
		if (sg_limits_doubt(key, optarg, &error))
			sg_complain("--%s %s %s", names[key], optarg, error.text);
		sg_limits_replace(&asked, &one);
	}
	if (!sg_limits_any(&asked) && !asked.class)
		sg_usage_error("set needs --weight, --limit, --memory or --class");
	return asked;
}

static bool raises_cap(const struct sg_ledger *ledger, const struct sg_limits *now,
                       const struct sg_limits *asked)
{
	EACH_GPU(gpu, ledger) {
		uint64_t before_bytes = sg_limits_cap_bytes(now, sg_card_size(gpu));
		uint64_t after_bytes = sg_limits_cap_bytes(asked, sg_card_size(gpu));

		/* Without the card's size, only like can be compared with like. */
		if (!sg_card_size(gpu) && now->memory_ppm &&
		    (!asked->memory_ppm || asked->memory_ppm > now->memory_ppm))
			return true;
		if (before_bytes && (!after_bytes || after_bytes > before_bytes))
			return true;
	}
	return false;
}

/* The first of the job's limits that would rise, or NULL. */
static const char *what_rises(const struct sg_ledger *ledger, const struct sg_limits *asked)
{
	struct sg_limits now = sg_ledger_limits(ledger);

	if (asked->weight > (now.weight ?: 1))
		return "weight";
	if (now.time_ppm && asked->time_ppm > now.time_ppm)
		return "limit";
	if (asked->class == SG_OWNER && sg_limits_are_backfill(&now))
		return "class";
	return sg_limits_have_memory(asked) && raises_cap(ledger, &now, asked) ? "cap" : NULL;
}

static void warn_of_excess(const struct sg_controlled_job *target, const struct sg_limits *asked)
{
	EACH_GPU(gpu, target->ledger) {
		uint64_t pages = sg_memory_counters_sum(&gpu->memory, target->ledger->record_count);
		uint64_t cap_bytes = sg_limits_cap_bytes(asked, sg_card_size(gpu));

		if (cap_bytes && pages * SG_PAGE_BYTES > cap_bytes)
			sg_complain(
				"job %s holds %" PRIu64
				" MiB on %.*s; it keeps that, and gets no more until it is under the cap",
				target->id, sg_pages_mib(pages), SG_ID_SIZE, gpu->id);
	}
}

static int set(int argc, char **argv)
{
	struct sg_limits asked = parse(argc, argv);
	struct sg_controlled_job target;

	sg_target_open(&target, argc, argv);

	const char *rising = target.is_by_root ? NULL : what_rises(target.ledger, &asked);

	if (rising)
		return SG_EXIT(
			SG_EXIT_FAILURE,
			"that would raise the %s of job %s; a user can only lower it, and root can do either",
			rising, target.id);
	sg_limits_replace(&target.control->set, &asked);
	sg_ledger_reap(target.job.path, target.ledger, SG_UNKNOWN);
	sg_target_publish(&target);
	warn_of_excess(&target, &asked);
	return SG_EXIT_OK;
}

SG_COMMAND(set_command) = {
	.name = "set",
	.summary = "change a running job's weight, limit, cap or class",
	.help = "usage: slotgpu set ID [--weight N] [--limit PCT] [--memory SIZE] [--class CLASS]\n"
		"Changes a job that is running on this node, for all of its processes. Root can change any\n"
		"job, and a user can lower their own.\n"
		"\n"
		"  --weight N     its share of a GPU's time while jobs compete\n"
		"  --limit PCT    the most of a GPU's time; 100% lifts the limit\n"
		"  --memory SIZE  the most memory on each GPU, such as 4G or 25%. It keeps what it holds.\n"
		"  --class CLASS  owner, or backfill, which runs only while the card's owners are idle\n"
		"\n"
		"Example: slotgpu set 4711 --limit 30% --memory 8G\n",
	.run = set,
};
