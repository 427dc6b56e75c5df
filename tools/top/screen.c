/* `top` on a terminal. */
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <limits.h>
#include <poll.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "core/base/text.h"
#include "top/page.h"
#include "util/terminal.h"

#define FIXED_LINES 3 /* the title, the headings and the keys */
#define NARROWEST_GRAPH 8
#define WIDE_FROM 120
#define NARROW_REST 64 /* the width of all but the graph, with a short command */
#define WIDE_REST 104
#define HEADINGS_COLOUR 1
#define CARD_COLOUR 2
#define WARNING_COLOUR 3
#define IDLE_NAP_MS 100

struct screen {
	struct sg_top *top;
	struct sg_page_style style;
	int first; /* how far it is scrolled */
};

/* Cuts the text at the edge. What the locale cannot show becomes '?'. */
static void draw_line(int y, const char *text, attr_t attributes)
{
	mbstate_t state = {0};
	int x = 0;

	move(y, 0);
	attrset((int)attributes);
	for (size_t left = strlen(text); left;) {
		wchar_t character;
		size_t length = mbrtowc(&character, text, left, &state);

		if (length > left || wcwidth(character) < 1) {
			character = L'?';
			length = length > left ? 1 : length;
			state = (mbstate_t){0};
		}
		if ((x += wcwidth(character)) > COLS)
			return;
		addnwstr(&character, 1);
		text += length;
		left -= length;
	}
	for (; attributes & A_REVERSE && x < COLS; x++)
		addch(' ');
}

static void draw_frame(const struct screen *screen, int below)
{
	struct utsname system = {0};
	time_t now = time(NULL);
	char clock[16], text[256];

	uname(&system);
	strftime(clock, sizeof clock, "%H:%M:%S", localtime(&now));
	SG_FORMAT(text, "slotgpu top  %s  %s  sorted by %s%s%s", system.nodename, clock,
	          sg_top_orders[screen->style.order], screen->style.is_reversed ? ", reversed" : "",
	          screen->top->has_failed ? "  CANNOT READ THE STATE DIRECTORY" : "");
	draw_line(0, text, A_BOLD);
	SG_FORMAT(text,
	          below > 0 ? "q quit  s sort  r reverse  arrows scroll (%d more)"
	                    : "q quit  s sort  r reverse  arrows scroll",
	          below);
	if (LINES > FIXED_LINES)
		draw_line(LINES - 1, text, A_REVERSE);
}

static int clamp(int value, int least, int most)
{
	return value > most && most >= least ? most : value < least || most < least ? least : value;
}

static void draw(struct screen *screen)
{
	const attr_t attributes[] = {
		[SG_PAGE_HEADINGS] = A_REVERSE | COLOR_PAIR(HEADINGS_COLOUR),
		[SG_PAGE_CARD] = A_BOLD | COLOR_PAIR(CARD_COLOUR),
		[SG_PAGE_JOB] = A_NORMAL,
		[SG_PAGE_WARNING] = A_BOLD | COLOR_PAIR(WARNING_COLOUR),
	};
	int spare = (COLS - (COLS < WIDE_FROM ? NARROW_REST : WIDE_REST)) / 2;
	int room = LINES - FIXED_LINES;

	screen->style.is_narrow = COLS < WIDE_FROM;
	screen->style.graph_width = spare < NARROWEST_GRAPH ? 0 : clamp(spare, 0, SG_TOP_HISTORY);

	struct sg_page page = sg_page_make(screen->top, &screen->style);
	int body = page.count - 1;

	screen->first = clamp(screen->first, 0, body - room);
	erase();
	draw_frame(screen, body - room - screen->first);
	for (int y = 0; y < page.count && y <= room; y++) {
		const struct sg_page_line *line = &page.at[y ? screen->first + y : 0];

		draw_line(1 + y, line->text, attributes[line->role]);
	}
	refresh();
	sg_page_free(&page);
}

/* Returns whether to go on. */
static bool handle_key(struct screen *screen, int key)
{
	int page = LINES - FIXED_LINES;

	if (key == 's' || key == '>' || key == KEY_F(6))
		screen->style.order =
			sg_top_orders[screen->style.order + 1] ? screen->style.order + 1 : 0;
	screen->style.is_reversed ^= key == 'r';
	screen->first += (key == KEY_DOWN || key == 'j') - (key == KEY_UP || key == 'k') +
	                 page * ((key == KEY_NPAGE || key == ' ') - (key == KEY_PPAGE));
	if (key == KEY_HOME || key == KEY_END)
		screen->first = key == KEY_HOME ? 0 : INT_MAX;
	if (key == '\f')
		clearok(stdscr, true);
	return key != 'q' && key != 'Q' && key != KEY_F(10);
}

static void prepare(void)
{
	cbreak();
	noecho();
	keypad(stdscr, true);
	curs_set(0);
	if (has_colors() && !sg_env_setting(environ, "NO_COLOR") && start_color() == OK) {
		short background = use_default_colors() == OK ? -1 : COLOR_BLACK;

		init_pair(HEADINGS_COLOUR, COLOR_GREEN, background);
		init_pair(CARD_COLOUR, COLOR_CYAN, background);
		init_pair(WARNING_COLOUR, COLOR_RED, background);
	}
}

/* Where SIGHUP is ignored, only this tells that the terminal has gone. */
static bool is_hung_up(void)
{
	struct pollfd output = {.fd = STDOUT_FILENO};

	return poll(&output, 1, 0) > 0;
}

static void run(struct screen *screen, uint64_t interval_ns)
{
	uint64_t next_ns = sg_monotonic_ns() + interval_ns;

	for (int key = ERR; handle_key(screen, key) && !is_hung_up();) {
		if (sg_monotonic_ns() >= next_ns) {
			sg_top_sample(screen->top);
			next_ns = sg_monotonic_ns() + interval_ns;
		}
		draw(screen);

		int wait_ms = 1 + (int)((next_ns - sg_min(next_ns, sg_monotonic_ns())) / SG_MS);

		timeout(wait_ms);
		key = isatty(STDIN_FILENO) ? getch() : ERR;

		/* getch returns at once when the input has ended or fails. */
		if (key == ERR && sg_monotonic_ns() < next_ns)
			napms((int)sg_min(wait_ms, IDLE_NAP_MS));
	}
}

bool sg_top_show(struct sg_top *top, struct sg_page_style style, uint64_t interval_ns)
{
	style.has_blocks = sg_terminal_has_blocks();

	const char *name = sg_env_setting(environ, "TERM");
	SCREEN *terminal = name && strcmp(name, "dumb") != 0 ? newterm(name, stdout, stdin) : NULL;

	if (!terminal)
		return false;
	prepare();
	run(&(struct screen){.top = top, .style = style}, interval_ns);
	endwin();
	delscreen(terminal);
	return true;
}
