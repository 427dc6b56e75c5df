#include "inspect/progress.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "core/base/system.h"
#include "core/base/text.h"

#define SMALLEST_SHOWN (16u << 20)

static struct {
	char label[72]; /* with the percentage, it fits 80 columns */
	uint64_t size, done;
	int percent, width;
} line;

void sg_progress_begin(const char *path, uint64_t size, size_t number, size_t count)
{
	SG_FORMAT(line.label, "reading %.40s (file %zu of %zu)", basename(path), number, count);
	sg_make_printable(line.label);
	line.size = size >= SMALLEST_SHOWN && isatty(STDERR_FILENO) ? size : 0;
	line.done = 0;
	line.percent = -1;
}

void sg_progress_add(uint64_t bytes)
{
	if (!line.size)
		return;
	line.done = sg_min(line.done + bytes, line.size);

	int percent = (int)(100 * line.done / line.size);

	if (percent != line.percent)
		line.width = fprintf(stderr, "\r%s %3d%%", line.label, percent);
	line.percent = percent;
}

void sg_progress_end(void)
{
	if (line.width > 0)
		fprintf(stderr, "\r%*s\r", line.width, "");
	line.width = 0;
	line.size = 0;
}
