/* Ends one pass over a hooks.def. */
#undef USE
#undef HOOK
#undef GUARD
#undef GUARD_HOOK
#undef GUARD_USE
#undef GATE
#undef GATE_HOOK
#undef GUARD_GATE
