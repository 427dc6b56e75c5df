/*
 * loader STEP...: a library's path loads it and calls its `use`. "close" unloads the last one, and
 * "mappings" prints how many anonymous mappings are executable.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void show_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char line[1024];
	int count = 0;

	while (maps && fgets(line, sizeof line, maps))
		count += strstr(line, "xp ") && !strpbrk(line, "/[");
	printf("%d mappings\n", count);
	if (maps)
		fclose(maps);
}

int main(int argc, char **argv)
{
	void *library = NULL;

	for (int i = 1; i < argc; i++) {
		if (library && strcmp(argv[i], "close") == 0) {
			dlclose(library);
		} else if (strcmp(argv[i], "mappings") == 0) {
			show_mappings();
		} else if ((library = dlopen(argv[i], RTLD_NOW))) {
			((void (*)(void))dlsym(library, "use"))();
		} else {
			fprintf(stderr, "%s\n", dlerror());
			return 1;
		}
	}
	return 0;
}
