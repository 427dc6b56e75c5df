/* slotgpu slurm config: prints the lines for slurm.conf or gres.conf. */
#include <stdio.h>
#include <stdlib.h>

#include "query/node.h"
#include "query/runtime_devices.h"
#include "slurm/commands.h"
#include "slurm/gres_conf.h"
#include "util/layout.h"
#include "util/preload.h"

#define MOST_SHARDS 1024

struct slurm_request {
	int shards; /* of each card */
	bool is_gres;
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
	if (request->shards)
		printf("NodeName=%s Name=shard Count=%d\n", request->host, count * request->shards);
}

static void print_slurm_conf(const struct slurm_request *request, const char *prolog, int count)
{
	printf("# For slurm.conf. If it has a TaskProlog already, end that script with: %s\n"
	       "TaskProlog=%s\nGresTypes=gpu%s\n# Add to the line NodeName=%s: Gres=gpu:%d",
	       prolog, prolog, request->shards ? ",shard" : "", request->host, count);
	if (request->shards)
		printf(",shard:%d", count * request->shards);
	putchar('\n');
}

static int config(int argc, char **argv)
{
	struct slurm_request request = {0};
	const struct sg_option options[] = {
		{"shards", .count = &request.shards, .most = MOST_SHARDS},
		{"gres", .flag = &request.is_gres},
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
	sg_slurm_node_name(request.host);
	sg_node_load(&node);
	sg_node_keep_usable(&node, &node.all);
	SG_EACH_GPU(gpu, &node.all) {
		if (request.shards > 1 &&
		    !sg_runtime_devices_check_sharing(&node.query, gpu, &error))
			return SG_EXIT(SG_EXIT_FAILURE, "%s", error.text);
		count += gpu->vendor != SG_OPENCL && !sg_layout_is_split(&node.all, gpu);
		has_instances |= sg_gpu_is_mig(gpu);
	}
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
	.help = "usage: slotgpu slurm config [--shards N] [--gres]\n"
		"Prints the lines for slurm.conf that put every task under the preload.\n"
		"\n"
		"  --shards N  each card is also N shards, with an Nth of its memory each\n"
		"  --gres      print this node's lines for gres.conf instead\n"
		"\n"
		"Example: slotgpu slurm config --shards 8 --gres >>/etc/slurm/gres.conf\n",
	.run = config,
};
