#include "util/terminal.h"

#include <fcntl.h>
#include <langinfo.h>
#include <locale.h>
#include <unistd.h>

#include "util/cli.h"

#define WIDTH 80
#define LONGEST_COMMAND 256

bool sg_terminal_has_blocks(void)
{
	setlocale(LC_CTYPE, "");
	return strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
}

const char *sg_graph_column(double value, bool has_blocks)
{
	static const char *const levels[2][9] = {{"_", ".", ".", ":", "-", "=", "+", "*", "#"},
	                                         {"_", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"}};

	return levels[has_blocks][(int)(8 * value + 0.95)];
}

void sg_print_wrapped(int indent, const char *text)
{
	int column = 0;

	SG_EACH_PART(word, text, " ") {
		int length = (int)strlen(word);

		sg_make_printable(word);
		if (column && column + 1 + length > WIDTH) {
			putchar('\n');
			column = 0;
		}
		column += printf("%*s%s", column ? 1 : indent, "", word);
	}
	putchar('\n');
}

char *sg_command_line_of(int pid)
{
	SG_AUTO_FREE char *path = sg_text("/proc/%d/cmdline", pid);
	SG_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[LONGEST_COMMAND + 1] = "";
	ssize_t length = fd < 0 ? 0 : read(fd, text, LONGEST_COMMAND);
	const char *program = basename(text); /* before the arguments are joined to it */

	for (ssize_t i = 0; i < length - 1; i++)
		text[i] = text[i] ?: ' ';
	return sg_text("%s", program);
}
