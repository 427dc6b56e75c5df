/*
 * The compiler's start files import these, and every process would pay to look them up. The shim
 * has no transactional memory and is never unloaded, so its own can be empty.
 */
void _ITM_registerTMCloneTable(void);
void _ITM_deregisterTMCloneTable(void);
void __cxa_finalize(void *library);

void _ITM_registerTMCloneTable(void)
{
}

void _ITM_deregisterTMCloneTable(void)
{
}

void __cxa_finalize(void *library)
{
	(void)library;
}
