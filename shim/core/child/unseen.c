#include "core/child/unseen.h"

#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"
#include "core/setup/marker.h"
#include "core/state/ledger_file.h"

/* Each is mapped once and stays, so it can be reached from another root too. */
static struct sg_ledger *_Atomic ledgers[SG_MAX_NESTING];

/* Not sg_ledger_map, which words its errors with strerror, and that may allocate. */
static void map_ledger(const char *path, int depth)
{
	struct sg_ledger head, *none = NULL;
	struct sg_error unused;
	struct stat status;
	SG_AUTO_CLOSE int fd = sg_ledger_open(path, O_RDWR, &status);

	if (fd < 0 || status.st_uid != geteuid() ||
	    pread(fd, &head, sizeof head, 0) != sizeof head ||
	    !sg_ledger_check(&head, (size_t)status.st_size, &unused))
		return;

	struct sg_ledger *ledger =
		mmap(NULL, sizeof head, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (ledger != MAP_FAILED && !atomic_compare_exchange_strong(&ledgers[depth], &none, ledger))
		munmap(ledger, sizeof head);
}

void sg_unseen_map_ledgers(const char *marker)
{
	const char *field = marker;
	char path[PATH_MAX];

	if (!sg_marker_field(field, "gpu"))
		return;
	for (int i = 0; i < SG_MAX_NESTING && (field = sg_marker_field(field, "ledger")); i++) {
		sg_marker_field_copy(field, path, sizeof path);
		if (!ledgers[i])
			map_ledger(path, i);
	}
}

void sg_unseen_child(const char *marker, const char *program, const char *reason)
{
	char text[SG_MESSAGE_SIZE];

	sg_unseen_map_ledgers(marker);
	SG_FORMAT(text, "%.200s %s, so its GPU use is neither limited nor recorded", program,
	          reason);
	for (int i = 0; i < SG_MAX_NESTING; i++) {
		if (!ledgers[i])
			continue;
		sg_ledger_note(ledgers[i], text);
		ledgers[i]->is_degraded = true;
	}
}
