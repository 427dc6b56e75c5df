/* The first layer: whether the kernel's drivers have the cards that are on the bus. */
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "state.h"

#define TOPOLOGY "/sys/devices/virtual/kfd/kfd/topology"

static const char *const modules[] = {[SG_NVIDIA] = "nvidia", [SG_AMD] = "amdgpu"};

struct card {
	const char *pci, *driver; /* the second is "" if there is none */
	enum sg_vendor vendor;
	bool is_display, shows_console;
};

static const char *read_line(const char *directory, const char *name)
{
	char text[256];

	return sg_read_text(directory, name, text, sizeof text) ? sg_phrase("%s", text) : "";
}

static bool read_card(const char *path, struct card *card)
{
	const char *vendor = read_line(path, "vendor"), *class = read_line(path, "class");
	char target[PATH_MAX] = "";

	/* Class 0x12 is for accelerators: AMD's from the MI300 on. */
	if ((strcmp(vendor, "0x10de") != 0 && strcmp(vendor, "0x1002") != 0) ||
	    (!sg_skip_prefix(class, "0x03") && !sg_skip_prefix(class, "0x12")))
		return false;
	if (readlink(sg_phrase("%s/driver", path), target, sizeof target - 1) < 0)
		target[0] = '\0';
	*card = (struct card){.pci = sg_phrase("%s", basename(path)),
	                      .driver = sg_phrase("%s", basename(target)),
	                      .vendor = strcmp(vendor, "0x1002") == 0 ? SG_AMD : SG_NVIDIA,
	                      .is_display = sg_skip_prefix(class, "0x0300") != NULL,
	                      .shows_console = strcmp(read_line(path, "boot_vga"), "1") == 0};
	return true;
}

/* Returns how many of the vendor's cards there are, up to SG_MAX_GPUS. */
static int find_cards(enum sg_vendor vendor, struct card cards[SG_MAX_GPUS])
{
	glob_t paths = {0};
	int count = 0;

	glob("/sys/bus/pci/devices/*", 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc && count < SG_MAX_GPUS; i++)
		count += read_card(paths.gl_pathv[i], &cards[count]) &&
		         cards[count].vendor == vendor;
	globfree(&paths);
	return count;
}

bool sg_bus_has_vendor(enum sg_vendor vendor)
{
	struct card cards[SG_MAX_GPUS];

	return find_cards(vendor, cards) > 0;
}

const char *sg_nvidia_module_version(void)
{
	const char *text = read_line("/proc/driver/nvidia", "version");

	/* The words around it differ between the open module and the closed one. */
	for (; *text && *text != '\n'; text++) {
		size_t length = strspn(text + 1, "0123456789.");

		if (*text == ' ' && memchr(text + 1, '.', length))
			return sg_phrase("%.*s", (int)length, text + 1);
	}
	return "";
}

/* ---- Cards that the driver does not have ---- */

enum card_status {
	WORKING,
	RESERVED,
	EXCLUDED,
	OTHER_DRIVER,
	NO_MODULE,
	NOT_STARTED,
	CARD_STATUS_COUNT
};

static enum card_status card_status_of(const struct sg_doctor_state *doctor,
                                       const struct card *card)
{
	const char *module = modules[card->vendor];
	const char *about = sg_phrase("/proc/driver/nvidia/gpus/%s", card->pci);
	bool is_bound = strcmp(card->driver, module) == 0;

	if (sg_gpus_find(&doctor->node, card->pci))
		return WORKING;
	if (strstr(card->driver, "vfio") || strcmp(card->driver, "pci-stub") == 0 ||
	    strcmp(card->driver, "pciback") == 0 || strcmp(card->driver, "gim") == 0)
		return RESERVED;

	/* A container's /proc lists only its own cards, and a virtual function is a guest's. */
	if (card->vendor == SG_NVIDIA && access(sg_phrase("%s/information", about), R_OK) == 0)
		return EXCLUDED;
	if ((card->vendor == SG_NVIDIA && is_bound) ||
	    access(sg_phrase("/sys/bus/pci/devices/%s/physfn", card->pci), F_OK) == 0)
		return WORKING;
	if (card->driver[0] && !is_bound)
		return OTHER_DRIVER;
	return access(sg_phrase("/sys/module/%s", module), F_OK) == 0 ? NOT_STARTED : NO_MODULE;
}

/* Many servers and desktops have a small card for their screen, and nothing to compute with. */
static bool is_meant_to_compute(const struct sg_doctor_state *doctor, const struct card *card)
{
	const struct sg_query_status *probe = &doctor->plain.statuses[sg_vendor_apis[card->vendor]];

	if (doctor->has_slot && doctor->node.count)
		return sg_gpus_find(&doctor->setup.marker.slot.gpus, card->pci) != NULL;
	if (strcmp(card->driver, "radeon") == 0)
		return false; /* older than ROCm */
	return !card->is_display ||
	       (probe->library[0] && !(card->shows_console && doctor->node.count));
}

static void fix_by_loading(json_t *finding, enum sg_vendor vendor)
{
	sg_fix(finding,
	       "# On the node. If this fails, the module is not built for the running kernel, or is");
	sg_fix(finding, "# not signed for Secure Boot; the last two commands tell which.");
	sg_fix(finding, "sudo modprobe %s || { dkms status; mokutil --sb-state; }",
	       modules[vendor]);
}

static json_t *diagnose(struct sg_doctor_state *doctor, enum card_status card_status,
                        enum sg_weight weight, const struct card *card, const char *cards)
{
	const char *module = modules[card->vendor];
	json_t *finding;

	if (card_status == RESERVED || card_status == EXCLUDED) {
		finding = sg_diagnose(
			doctor->out, SG_NOTE, "gpu-set-aside", "%s set aside %s", cards,
			card_status == RESERVED ? "for virtual machines" : "by NVreg_ExcludedGpus");
		sg_fix(finding, "# If that is a mistake, these show where it is set.");
		sg_fix(finding,
		       "grep -riE 'vfio|pci.stub|ExcludedGpus' /etc/modprobe.d /proc/cmdline");
	} else if (card_status == OTHER_DRIVER) {
		finding = sg_diagnose(doctor->out, weight, "driver-wrong",
		                      "%s held by %s, and computing needs %s", cards, card->driver,
		                      module);
		sg_fix(finding, "echo %s | sudo tee /etc/modprobe.d/slotgpu-blacklist.conf",
		       sg_phrase_quoted(sg_phrase("blacklist %s", card->driver)));
		sg_fix(finding, "sudo update-initramfs -u || sudo dracut --force");
		sg_fix(finding, "# Then drain the node and reboot it.");
	} else if (card_status == NO_MODULE) {
		finding = sg_diagnose(doctor->out, weight, "driver-not-loaded",
		                      "%s on the bus, but the kernel module %s is not loaded",
		                      cards, module);
		sg_evidence(finding, "/sys/module/%s does not exist", module);
		fix_by_loading(finding, card->vendor);
	} else {
		finding = sg_diagnose(doctor->out, weight, "driver-lacks-gpu",
		                      "%s on the bus, but not started for computing by %s", cards,
		                      module);
		sg_fix(finding,
		       "# The kernel's log has the reason: often firmware, or a card that this driver does not know.");
		sg_fix(finding, "sudo dmesg | grep -iE '%s' | tail -n 40",
		       card->vendor == SG_AMD ? "amdgpu|kfd" : "nvrm|nvidia");
	}
	return finding;
}

static void check_cards(struct sg_doctor_state *doctor, enum sg_vendor vendor)
{
	struct card cards[SG_MAX_GPUS];
	int count = find_cards(vendor, cards);

	for (enum card_status card_status = WORKING + 1; card_status < CARD_STATUS_COUNT;
	     card_status++) {
		const struct card *hit[SG_MAX_GPUS];
		enum sg_weight weight = SG_NOTE;
		int hits = 0;

		for (int i = 0; i < count; i++) {
			if (card_status_of(doctor, &cards[i]) != card_status)
				continue;
			hit[hits++] = &cards[i];
			if (is_meant_to_compute(doctor, &cards[i]))
				weight = SG_FAULT;
		}
		if (!hits)
			continue;

		const char *title = sg_phrase("%s card", sg_vendor_titles[vendor]);
		json_t *finding = diagnose(
			doctor, card_status, weight, hit[0],
			sg_phrase("%s %s", sg_phrase_count(hits, title), hits == 1 ? "is" : "are"));

		for (int i = 0; i < hits; i++)
			sg_evidence(finding, "%s has %s", hit[i]->pci,
			            hit[i]->driver[0] ? sg_phrase("the driver %s", hit[i]->driver)
			                              : "no driver");
	}
}

/* Returns whether ROCm can read the topology, or has no reason to. */
static bool check_topology(struct sg_doctor_state *doctor)
{
	static const char *const needed[] = {"nodes", "generation_id", "system_properties"};
	json_t *finding = NULL;

	if (!sg_gpus_have_vendor(&doctor->node, SG_AMD) && access("/dev/kfd", F_OK) != 0)
		return true;
	for (size_t i = 0; i < SG_COUNT(needed); i++) {
		const char *path = sg_phrase(TOPOLOGY "/%s", needed[i]);

		if (access(path, R_OK) == 0)
			continue;

		const char *cause = sg_phrase("%m");

		if (!finding)
			finding = sg_diagnose(
				doctor->out, SG_FAULT, "amd-topology-incomplete",
				"ROCm finds GPUs through files in /sys that cannot be read here");
		sg_evidence(finding, "%s: %s", path, cause);
	}
	if (!finding)
		return true;
	sg_fix(finding,
	       "# A container needs the node's /sys; with Apptainer, set this before it starts.");
	sg_fix(finding, "export APPTAINER_BIND=/sys${APPTAINER_BIND:+,$APPTAINER_BIND}");
	sg_fix(finding,
	       "# On the node itself, the driver did not finish starting, and its log says why.");
	sg_fix(finding, "sudo dmesg | grep -iE 'amdgpu|kfd' | tail -n 40");
	sg_doctor_explain(doctor, SG_AMD);
	return false;
}

void sg_check_drivers(struct sg_doctor_state *doctor)
{
	const char *version = sg_nvidia_module_version();

	sg_diagnosis_add_layer(
		doctor->out, "kernel driver", &doctor->node,
		sg_phrase_join(*version ? sg_phrase("nvidia %s", version) : "", ", ",
	                       sg_gpus_have_vendor(&doctor->node, SG_AMD) ? "amdgpu" : ""));
	check_cards(doctor, SG_NVIDIA);
	if (check_topology(doctor))
		check_cards(doctor, SG_AMD);
}
