/* Linked into a sanitized shim. A library's _init can start the shim before its runtime. */
#include <dlfcn.h>
#include <stdbool.h>

extern void __asan_init(void) __attribute__((weak));
extern void __tsan_init(void) __attribute__((weak));
extern char **environ;

bool __real_sg_start(void);
bool __wrap_sg_start(void);
void *__real_sg_loader_find_next(const char *name);
void *__wrap_sg_loader_find_next(const char *name);

bool __wrap_sg_start(void)
{
	if (!environ)
		return false;
	if (__asan_init)
		__asan_init();
	if (__tsan_init)
		__tsan_init();
	return __real_sg_start();
}

/* The runtime calls dlsym before any instrumented code may run. */
void *__wrap_sg_loader_find_next(const char *name)
{
	bool is_loaders = name[0] == 'd' && name[1] == 'l';

	return is_loaders ? dlvsym(RTLD_NEXT, name, "GLIBC_2.34")
	                  : __real_sg_loader_find_next(name);
}
