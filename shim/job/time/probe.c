#include "job/time/probe.h"

static struct sg_probe *_Atomic probes;

void sg_probe_add(struct sg_probe *probe)
{
	if (probe->is_listed || atomic_exchange(&probe->is_listed, true))
		return;
	probe->next = probes;
	while (!atomic_compare_exchange_weak(&probes, &probe->next, probe))
		;
}

bool sg_probes_sample(void)
{
	bool is_pending = false;

	for (const struct sg_probe *probe = probes; probe; probe = probe->next)
		is_pending |= probe->sample();
	return is_pending;
}

bool sg_probes_ask(struct sg_card *card, enum sg_question question)
{
	bool answer = false;

	for (const struct sg_probe *probe = probes; probe; probe = probe->next)
		answer |= probe->ask(card, question);
	return answer;
}
