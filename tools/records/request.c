#include "records/request.h"

#include "records/job_id.h"
#include "records/words.h"

#define SAY(...) sg_strings_add(&advice->sentences, __VA_ARGS__)
#define LINE(...) sg_strings_add(&advice->lines, __VA_ARGS__)

/* The first release's records name the scheduler only by its variable or the form of its id. */
enum sg_submitter sg_row_scheduler(const struct sg_row *row)
{
	char id[SG_SHORT_ID_SIZE];

	sg_condor_short_id(row->job, id);
	if (*row->parent)
		return SG_BY_HAND;
	if (sg_same_word(row->scheduler, "Slurm") || sg_skip_prefix(row->assigned_by, "SLURM_"))
		return SG_BY_SLURM;
	return sg_same_word(row->scheduler, "HTCondor") || *id ? SG_BY_HTCONDOR : SG_BY_HAND;
}

/* A part that was worked out from a share must come back as that share. */
static double round_up(double number)
{
	return number < 1e15 ? (double)(long long)(number + 0.999) : number;
}

static double shares_for(const struct sg_request *request, const struct sg_row *row)
{
	double shares = round_up(request->part * row->shares_per_card);

	return shares < 1 ? 1 : shares;
}

static bool is_divided(const struct sg_row *row)
{
	return row->shares_per_card > 1 && row->slivers != 1;
}

void sg_request_round(struct sg_request *request, const struct sg_analysis *analysis)
{
	const struct sg_row *row = analysis->row;
	double card_bytes = analysis->card_bytes;

	if (request->part * card_bytes > request->bytes)
		request->bytes = request->part * card_bytes;
	request->bytes = SG_GIB * (request->bytes > SG_GIB ? round_up(request->bytes / SG_GIB) : 1);
	if (is_divided(row)) {
		request->part = shares_for(request, row) / row->shares_per_card;
		request->bytes = card_bytes > 0 ? request->part * card_bytes : request->bytes;
	} else if (card_bytes > 0) {
		request->part = request->bytes / card_bytes;
	}
	if (request->part > 1)
		request->part = 1;
}

static void write_for_htcondor(const struct sg_request *request, const struct sg_analysis *analysis,
                               struct sg_advice *advice)
{
	const struct sg_row *row = analysis->row;
	bool is_sliver = request->cards == 1 && request->part < 1;

	if (is_divided(row) && request->cards && !(request->card_bytes > 0)) {
		LINE("request_gpus = %.0f", request->cards * shares_for(request, row));
		if (shares_for(request, row) > 1)
			SAY("This node counts each card as %.0f GPUs, and may take a job's from different cards.",
			    row->shares_per_card);
		return;
	}
	LINE("request_gpus = %d", request->cards);
	if (request->card_bytes > 0 || is_sliver)
		LINE("gpus_minimum_memory = %.0fGB",
		     round_up((is_sliver ? request->bytes : request->card_bytes) / SG_GIB));
	else if (row->slivers == 1 && analysis->share < 1)
		SAY("Remove gpus_minimum_memory and request_GPUMem.");
	if (is_sliver && row->slivers != 1)
		SAY("That gives a share only on a node that slices its cards.");
}

static void write_for_slurm(const struct sg_request *request, const struct sg_analysis *analysis,
                            struct sg_advice *advice)
{
	const struct sg_row *row = analysis->row;
	bool is_share = request->cards == 1 && request->part < 1;

	if (!request->cards) {
		SAY("Remove its --gres and --gpus options.");
	} else if (is_share && is_divided(row)) {
		LINE("#SBATCH --gres=shard:%.0f", shares_for(request, row));
	} else {
		if (is_share)
			SAY("`sinfo -o '%%N %%G'` shows whether a node has shards, for --gres=shard:N.");
		if (request->cards != analysis->given || analysis->share < 1)
			LINE("#SBATCH --gres=gpu:%d", request->cards);
	}
}

static void write_for_shell(const struct sg_request *request, const struct sg_analysis *analysis,
                            struct sg_advice *advice)
{
	const struct sg_row *row = analysis->row;
	struct sg_buffer options = {0};
	int count = 0;

	sg_buffer_add(&options, "--gpus %s",
	              !request->cards    ? "none"
	              : !analysis->given ? "0"
	                                 : "");
	SG_EACH_ROW_GPU(gpu, row)
		if (count < request->cards && sg_row_is_given(row, gpu) &&
		    !(analysis->touched && sg_analysis_is_spare(analysis, gpu)))
			sg_buffer_add(&options, "%s%s", count++ ? "," : "", sg_row_gpu_id(gpu));
	if (request->cards && request->part < 1)
		sg_buffer_add(&options, " --memory %.0fG", round_up(request->bytes / SG_GIB));

	SG_AUTO_FREE char *text = sg_or_die(sg_buffer_take(&options));

	if (!(request->card_bytes > 0))
		LINE("slotgpu run %s -- COMMAND", text);
}

void sg_request_write(const struct sg_request *request, const struct sg_analysis *analysis,
                      struct sg_advice *advice)
{
	static __typeof__(sg_request_write) *const writers[] = {[SG_BY_HAND] = write_for_shell,
	                                                        [SG_BY_HTCONDOR] =
	                                                                write_for_htcondor,
	                                                        [SG_BY_SLURM] = write_for_slurm};

	writers[sg_row_scheduler(analysis->row)](request, analysis, advice);
}
