/* slotgpu slurm config: prints the lines for slurm.conf or gres.conf. */
#include <stdio.h>
#include <stdlib.h>

#include "core/scheduler/slurm.h"
#include "query/node.h"
#include "query/runtime_devices.h"
#include "query/slurm_client.h"
#include "slurm/commands.h"
#include "slurm/conf_file.h"
#include "slurm/gres_conf.h"
#include "util/layout.h"
#include "util/preload.h"

#define MOST_SHARDS 1024

struct slurm_request {
	int shards; /* of each card */
	bool is_gres, is_enroot, has_backfill;
	char host[SG_HOST_SIZE];
};

static void print_gres_conf(const struct slurm_request *request, struct sg_gpus *gpus, int count,
                            bool has_instances)
{
	char file[SG_DEVICE_FILE_SIZE];

	puts("# For gres.conf.");
	qsort(gpus->at, (size_t)gpus->count, sizeof *gpus->at, sg_gpu_compare_device_files);

	/* Only NVML knows the files of a MIG instance. */
	if (has_instances)
		printf("NodeName=%s AutoDetect=nvml\n", request->host);
	SG_EACH_GPU(gpu, gpus) {
		sg_gpu_device_file(gpu, file);
		if (file[0] && !has_instances)
			printf("NodeName=%s Name=gpu File=%s Flags=%s_gpu_env\n", request->host,
			       file, sg_vendor(gpu->vendor)->word);
	}
	SG_EACH_GPU(gpu, gpus) {
		sg_gpu_device_file(gpu, file);
		if (file[0] && request->has_backfill)
			printf("NodeName=%s Name=" SG_BACKFILL_GRES " File=%s\n", request->host,
			       file);
	}
	if (request->shards)
		printf("NodeName=%s Name=shard Count=%d\n", request->host, count * request->shards);
}

/* In the site's slurm.conf, or "". The caller frees it. */
static char *last_value(const char *key)
{
	struct sg_error error;
	char *value = sg_slurm_conf_value(key, &error);

	if (!value)
		exit(SG_EXIT(SG_EXIT_FAILURE, "%s", error.text));
	return value;
}

/* Before 24.05, a second Prolog or Epilog line takes the place of the first. */
static bool takes_several_scripts(void)
{
	int status;
	SG_AUTO_FREE char *version = SG_SLURM_CALL(&status, "scontrol", "--version");
	const char *number = strchr(version, ' ');

	return status == 0 && number && strverscmp(number + 1, "24.05") >= 0;
}

static void print_script(const char *key, const char *program, bool may_repeat)
{
	SG_AUTO_FREE char *last = last_value(key);

	if (!*last || strcmp(basename(last), basename(program)) == 0 ||
	    (may_repeat && takes_several_scripts()))
		printf("%s=%s\n", key, program);
	else
		printf("# Keep your %s, and end %s with the line: %s\n", key, last, program);
}

static bool has_word(const char *list, const char *word)
{
	SG_EACH_PART(entry, list, ",")
		if (sg_same_word(entry, word))
			return true;
	return false;
}

/* A second line with the key would take the place of the site's. */
static void print_list(const char *key, const char *words)
{
	SG_AUTO_FREE char *last = last_value(key);

	if (!*last || sg_same_word(last, words)) {
		printf("%s=%s\n", key, words);
		return;
	}
	SG_EACH_PART(word, words, ",")
		if (!has_word(last, word))
			printf("# Add to your line %s=%s: ,%s\n", key, last, word);
}

static void print_enroot_hook(const char *prolog)
{
	SG_AUTO_FREE char *directory =
		sg_text("%.*s", (int)(basename(prolog) - prolog - 1), prolog);

	printf("#!/bin/sh\n"
	       "# A hook of enroot's, with which a container's tasks keep their GPUs and their caps.\n"
	       "[ -x '%s' ] || exit 0\n"
	       "echo '%s %s none x-create=dir,bind,ro,nosuid,nodev,private' >>\"$ENROOT_MOUNTS\"\n"
	       "exec '%s' --enroot\n",
	       prolog, directory, directory, prolog);
}

static void print_slurm_conf(const struct slurm_request *request, const char *prolog, int count)
{
	SG_AUTO_FREE char *types = sg_text("gpu%s%s", request->shards ? ",shard" : "",
	                                   request->has_backfill ? "," SG_BACKFILL_GRES : "");

	puts("# For the end of slurm.conf.");
	print_script("Prolog", prolog, true);
	print_script("Epilog", prolog, true);
	print_list("PrologFlags", "Alloc");
	print_script("TaskProlog", prolog, false);
	print_script("TaskEpilog", prolog, false);
	print_list("GresTypes", types);
	printf("# Add to the line NodeName=%s: Gres=gpu:%d", request->host, count);
	if (request->shards)
		printf(",shard:%d", count * request->shards);
	if (request->has_backfill)
		printf("," SG_BACKFILL_GRES ":%d", count);
	putchar('\n');
}

static int config(int argc, char **argv)
{
	struct slurm_request request = {0};
	const struct sg_option options[] = {
		{"shards", .count = &request.shards, .most = MOST_SHARDS},
		{"backfill", .flag = &request.has_backfill},
		{"gres", .flag = &request.is_gres},
		{"enroot", .flag = &request.is_enroot},
		{0}};
	SG_AUTO_NODE struct sg_node node = {0};
	struct sg_error error;
	char prolog[PATH_MAX];
	bool has_instances = false;
	int count = 0;

	sg_next_option(argc, argv, options);
	sg_expect_no_argument(argc, argv);
	if (!sg_preload_find_beside("slotgpu-prolog", prolog, &error))
		return SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
	if (request.is_enroot && (request.is_gres || request.shards || request.has_backfill))
		sg_usage_error("--enroot prints a file of its own; give it alone");
	if (request.is_enroot) {
		print_enroot_hook(prolog);
		return SG_EXIT_OK;
	}
	sg_slurm_node_name(request.host);
	sg_node_load(&node);
	sg_node_keep_usable(&node, &node.all);
	SG_EACH_GPU(gpu, &node.all) {
		if ((request.shards > 1 || request.has_backfill) &&
		    !sg_runtime_devices_check_sharing(&node.query, gpu, &error))
			return SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
		count += gpu->vendor != SG_OPENCL && !sg_layout_is_split(&node.all, gpu);
		has_instances |= sg_gpu_is_mig(gpu);
	}
	if (has_instances && request.has_backfill)
		return SG_EXIT(SG_EXIT_FAILURE,
		               "--backfill lends whole cards, and this node has MIG instances");
	if (count && request.is_gres)
		print_gres_conf(&request, &node.all, count, has_instances);
	else if (count)
		print_slurm_conf(&request, prolog, count);
	return count ? SG_EXIT_OK
	             : SG_EXIT(SG_EXIT_FAILURE,
	                       "this node has no GPU for Slurm; see `slotgpu list`");
}

const struct sg_command sg_slurm_config_command = {
	.name = "slurm config",
	.help = "usage: slotgpu slurm config [--shards N] [--backfill] [--gres | --enroot]\n"
		"Prints the lines for slurm.conf that record every job and put its tasks under the preload.\n"
		"Where a line would replace one of the site's, a comment says what to do instead.\n"
		"\n"
		"  --shards N  each card is also N shards, with an Nth of its memory each\n"
		"  --backfill  each card also takes a job with --gres=backfill:1, while its owner is idle\n"
		"  --gres      print this node's lines for gres.conf instead\n"
		"  --enroot    print the hook that containers under pyxis need instead\n"
		"\n"
		"Example: slotgpu slurm config --shards 8 --gres >>/etc/slurm/gres.conf\n",
	.run = config,
};
