/* The first layer: whether the kernel's drivers have the cards that are on the bus. */
#include <glob.h>
#include <string.h>
#include <unistd.h>

#include "files.h"
#include "state.h"

struct bus_card {
	const char *pci, *driver; /* the second is "" if there is none */
	enum sg_vendor vendor;
	bool is_display, shows_console;
};

static bool read_card(const char *path, enum sg_vendor vendor, struct bus_card *card)
{
	const char *class = sg_read_line(path, "class");
	char target[PATH_MAX] = "";

	/* Class 0x12 is for accelerators: AMD's from the MI300 on. */
	if (strcmp(sg_read_line(path, "vendor"), sg_vendor(vendor)->pci_vendor) != 0 ||
	    (!sg_skip_prefix(class, "0x03") && !sg_skip_prefix(class, "0x12")))
		return false;
	if (readlink(sg_phrase("%s/driver", path), target, sizeof target - 1) < 0)
		target[0] = '\0';
	*card = (struct bus_card){.pci = sg_phrase("%s", basename(path)),
	                          .driver = sg_phrase("%s", basename(target)),
	                          .vendor = vendor,
	                          .is_display = sg_skip_prefix(class, "0x0300") != NULL,
	                          .shows_console =
	                                  strcmp(sg_read_line(path, "boot_vga"), "1") == 0};
	return true;
}

/* Returns how many of the vendor's cards there are, up to SG_MAX_GPUS. */
static int find_cards(enum sg_vendor vendor, struct bus_card cards[SG_MAX_GPUS])
{
	glob_t paths = {0};
	int count = 0;

	glob("/sys/bus/pci/devices/*", 0, NULL, &paths);
	for (size_t i = 0; i < paths.gl_pathc && count < SG_MAX_GPUS; i++)
		count += read_card(paths.gl_pathv[i], vendor, &cards[count]);
	globfree(&paths);
	return count;
}

bool sg_bus_has_vendor(enum sg_vendor vendor)
{
	struct bus_card cards[SG_MAX_GPUS];

	return find_cards(vendor, cards) > 0;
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
                                       const struct bus_card *card)
{
	const char *module = sg_doctor_vendors[card->vendor]->module;
	const char *about = sg_phrase("/proc/driver/nvidia/gpus/%s", card->pci);
	bool is_bound = strcmp(card->driver, module) == 0;

	if (sg_gpus_find(&doctor->node, card->pci))
		return WORKING;
	if (strstr(card->driver, "vfio") || strcmp(card->driver, "pci-stub") == 0 ||
	    strcmp(card->driver, "pciback") == 0 || strcmp(card->driver, "gim") == 0)
		return RESERVED;
	if (card->vendor == SG_NVIDIA && access(sg_phrase("%s/information", about), R_OK) == 0)
		return EXCLUDED;

	/* A container's /proc lists only its own cards, and a virtual function is a guest's. */
	if ((card->vendor == SG_NVIDIA && is_bound) ||
	    access(sg_phrase("/sys/bus/pci/devices/%s/physfn", card->pci), F_OK) == 0)
		return WORKING;
	if (card->driver[0] && !is_bound)
		return OTHER_DRIVER;
	return access(sg_phrase("/sys/module/%s", module), F_OK) == 0 ? NOT_STARTED : NO_MODULE;
}

/* Many servers and desktops have a small card for their screen, and nothing to compute with. */
static bool is_meant_to_compute(const struct sg_doctor_state *doctor, const struct bus_card *card)
{
	const struct sg_query_status *status = &doctor->plain.statuses[sg_vendor_api(card->vendor)];

	if (doctor->has_slot && doctor->node.count)
		return sg_gpus_find(&doctor->setup.marker.slot.gpus, card->pci) != NULL;
	if (strcmp(card->driver, "radeon") == 0)
		return false; /* older than ROCm */
	return !card->is_display ||
	       (status->library[0] && !(card->shows_console && doctor->node.count));
}

static json_t *diagnose(struct sg_doctor_state *doctor, enum card_status state,
                        enum sg_weight weight, const struct bus_card *card, const char *cards)
{
	const char *module = sg_doctor_vendors[card->vendor]->module;
	json_t *finding;

	if (state == RESERVED || state == EXCLUDED) {
		finding = sg_diagnose(
			doctor->out, SG_NOTE, "gpu-set-aside", "%s set aside %s", cards,
			state == RESERVED ? "for virtual machines" : "by NVreg_ExcludedGpus");
		sg_fix(finding, "# If that is a mistake, these show where it is set.");
		sg_fix(finding,
		       "grep -riE 'vfio|pci.stub|ExcludedGpus' /etc/modprobe.d /proc/cmdline");
	} else if (state == OTHER_DRIVER) {
		finding = sg_diagnose(doctor->out, weight, "driver-wrong",
		                      "%s held by %s, and computing needs %s", cards, card->driver,
		                      module);
		sg_fix(finding, "echo %s | sudo tee /etc/modprobe.d/slotgpu-blacklist.conf",
		       sg_phrase_quoted(sg_phrase("blacklist %s", card->driver)));
		sg_fix(finding, "sudo update-initramfs -u || sudo dracut --force");
		sg_fix(finding, "# Then drain the node and reboot it.");
	} else if (state == NO_MODULE) {
		finding = sg_diagnose(doctor->out, weight, "driver-not-loaded",
		                      "%s on the bus, but the kernel module %s is not loaded",
		                      cards, module);
		sg_evidence(finding, "/sys/module/%s does not exist", module);
		sg_fix(finding,
		       "# On the node. If this fails, the module is not built for the running kernel, or is");
		sg_fix(finding, "# not signed for Secure Boot; the last two commands tell which.");
		sg_fix(finding, "sudo modprobe %s || { dkms status; mokutil --sb-state; }", module);
	} else {
		finding = sg_diagnose(doctor->out, weight, "driver-lacks-gpu",
		                      "%s on the bus, but not started for computing by %s", cards,
		                      module);
		sg_fix(finding,
		       "# The kernel's log has the reason: often firmware, or a card that this driver does not know.");
		sg_fix(finding, "sudo dmesg | grep -iE '%s' | tail -n 40",
		       sg_doctor_vendors[card->vendor]->log_pattern);
	}
	return finding;
}

static void check_cards(struct sg_doctor_state *doctor, enum sg_vendor vendor)
{
	struct bus_card cards[SG_MAX_GPUS];
	int count = find_cards(vendor, cards);

	for (enum card_status state = WORKING + 1; state < CARD_STATUS_COUNT; state++) {
		const struct bus_card *hit[SG_MAX_GPUS];
		enum sg_weight weight = SG_NOTE;
		int hits = 0;

		for (int i = 0; i < count; i++) {
			if (card_status_of(doctor, &cards[i]) != state)
				continue;
			hit[hits++] = &cards[i];
			if (is_meant_to_compute(doctor, &cards[i]))
				weight = SG_FAULT;
		}
		if (!hits)
			continue;

		const char *title = sg_phrase("%s card", sg_vendor(vendor)->title);
		json_t *finding = diagnose(
			doctor, state, weight, hit[0],
			sg_phrase("%s %s", sg_phrase_count(hits, title), hits == 1 ? "is" : "are"));

		for (int i = 0; i < hits; i++)
			sg_evidence(finding, "%s has %s", hit[i]->pci,
			            hit[i]->driver[0] ? sg_phrase("the driver %s", hit[i]->driver)
			                              : "no driver");
	}
}

void sg_check_drivers(struct sg_doctor_state *doctor)
{
	const char *modules = "";

	SG_EACH_VENDOR(vendor) {
		const struct sg_doctor_vendor *row = sg_doctor_vendors[vendor];
		const char *version = row->module_version ? row->module_version() : "";

		if (row->module_version ? *version : sg_gpus_have_vendor(&doctor->node, vendor))
			modules = sg_phrase_join(modules, ", ",
			                         sg_phrase_join(row->module, " ", version));
	}
	sg_diagnosis_add_layer(doctor->out, "kernel driver", &doctor->node, modules);
	SG_EACH_VENDOR(vendor)
		if (!sg_doctor_vendors[vendor]->check_driver ||
		    sg_doctor_vendors[vendor]->check_driver(doctor))
			check_cards(doctor, vendor);
}
