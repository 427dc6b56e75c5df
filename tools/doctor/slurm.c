/* Whether Slurm's files can be read, and name this node's cards. */
#include <unistd.h>

#include "container.h"
#include "slurm/gres_conf.h"
#include "state.h"

static void fix_by_editing(json_t *finding, const char *gres_path)
{
	sg_fix(finding,
	       "# The first prints lines for this node's cards, the last what Slurm reads.");
	sg_fix(finding, "slotgpu slurm config --gres");
	sg_fix(finding, "sudoedit %s", sg_phrase_quoted(gres_path));
	sg_fix(finding, "sudo slurmd -G");
}

static const char *why_doubled(const struct sg_gres_conf *conf)
{
	for (int i = 0; i < conf->count; i++)
		for (int earlier = 0; earlier < i && !conf->gpus[i].is_instance; earlier++)
			if (strcmp(conf->gpus[earlier].file, conf->gpus[i].file) == 0)
				return sg_phrase(
					"Slurm's GPUs %d and %d are one card, %s; one GPU's files belong in MultipleFiles",
					earlier, i, conf->gpus[i].file);
	return NULL;
}

/* AutoDetect may also find cards of a vendor that we do not know. */
static const char *why_short(const struct sg_doctor_state *doctor, const struct sg_gres_conf *conf,
                             const char *gres_path)
{
	if (conf->count >= conf->listed_count || (conf->detects && !doctor->node.count))
		return NULL;

	const char *cause =
		access(gres_path, R_OK) != 0
			? sg_phrase("%s cannot be read: %m", gres_path)
			: sg_phrase("%s gives %d of those types", gres_path, conf->count);

	return sg_phrase("slurm.conf counts %s on %s, but %s",
	                 sg_phrase_count(conf->listed_count, "GPU"), conf->node_name, cause);
}

static void check_cards(struct sg_doctor_state *doctor, const struct sg_gres_conf *conf,
                        const char *gres_path)
{
	const char *cause = conf->stray.text[0]
	                            ? conf->stray.text
	                            : why_doubled(conf) ?: why_short(doctor, conf, gres_path);
	json_t *finding;

	if (cause) {
		finding = sg_diagnose(
			doctor->out, SG_FAULT, "slurm-gres-mismatch",
			"Slurm's GPUs are not this node's cards, so a job may get none, or another job's");
		sg_evidence(finding, "%s", cause);
		fix_by_editing(finding, gres_path);
	}
	if (conf->missing_plugin && doctor->node.count) {
		finding =
			sg_diagnose(doctor->out, SG_NOTE, "slurm-no-autodetect",
		                    "Slurm lacks the plugin for its AutoDetect, so it has only the "
		                    "GPUs that gres.conf names");
		sg_evidence(finding, "there is no %s.so among Slurm's plugins",
		            conf->missing_plugin);
		sg_fix(finding, "# Install that plugin, or name the cards.");
		fix_by_editing(finding, gres_path);
	}
}

/* The task prolog reads them as the job's user, so root must look as a user would. */
static void check_closed(struct sg_doctor_state *doctor, const char *path)
{
	json_t *finding = sg_diagnose(
		doctor->out, SG_FAULT, "file-closed",
		"users cannot read %s, so their jobs may get the wrong card, and shards no cap",
		path);

	sg_evidence(finding, "its mode lets only its owner or its group read it");
	sg_fix(finding, "sudo chmod go+r %s", sg_phrase_quoted(path));
}

static void report_unreadable(struct sg_doctor_state *doctor, const struct sg_error *error)
{
	json_t *finding = sg_diagnose(
		doctor->out, SG_FAULT, "slurm-conf-invalid",
		"Slurm's files cannot be read, so slurmd may not start, and jobs may get the wrong card");

	sg_evidence(finding, "%s", error->text);
	sg_fix(finding, "# Mend that file, and then see what Slurm reads.");
	sg_fix(finding, "sudo slurmd -G");
}

void sg_check_slurm(struct sg_doctor_state *doctor)
{
	SG_AUTO_SLURM_FILE struct sg_slurm_file slurm_conf = {0};
	struct sg_gres_conf conf = {0};
	char path[PATH_MAX];

	/* A container may have Slurm's files, but has neither its scripts nor all of the cards. */
	if (sg_container_prefix() || !sg_slurm_conf_path(path))
		return;
	if (!sg_slurm_file_read(&slurm_conf, path, &conf.error)) {
		report_unreadable(doctor, &conf.error);
		return;
	}
	sg_gres_conf_load_own(&conf, &doctor->node);

	/* A login node has the same files, and runs no jobs. */
	if (!conf.is_listed && !doctor->node.count)
		return;

	SG_AUTO_FREE char *gres_path = sg_slurm_file_locate(&slurm_conf, "gres.conf");

	if (conf.error.text[0])
		report_unreadable(doctor, &conf.error);
	else
		check_cards(doctor, &conf, gres_path);
	if (sg_check_slurm_hooks(doctor->out, &slurm_conf) && conf.closed_path[0])
		check_closed(doctor, conf.closed_path);
}
