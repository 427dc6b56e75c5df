"""A CUDA program that holds known bytes on a card, for the simulated and the hardware checks of parking."""

# The simulator keeps bytes only with this.
BYTES = {"RIG_BYTES": "1"}

# Answers each line with JSON. A line is a Python expression, and `hold` and `check` are there for it.
HOLDER = """
    import os, random, sys, time
    from gpuapi import *
    library, held, SPOT = cuda(), [], 1 << 16
    cuda_context(library)

    def hold(mib):
        '''Fills or copies bytes into both ends and some places between. Gives the vendor's code.'''
        address, size = c_uint64(), mib << 20
        code = library.cuMemAlloc_v2(byref(address), c_size_t(size))
        if not code:
            places = {0, size - SPOT, *(random.randrange(size // SPOT) * SPOT for _ in range(6))}
            held.append((address, {address.value + place: write(address.value + place) for place in places}))
        return code

    def write(address):
        if random.random() < 0.5:
            byte = random.randrange(1, 256)
            ok(library.cuMemsetD8_v2(c_size_t(address), byte, c_size_t(SPOT)))
            return bytes([byte]) * SPOT
        data = os.urandom(SPOT)
        ok(library.cuMemcpyHtoD_v2(c_size_t(address), data, c_size_t(SPOT)))
        return data

    def is_intact():
        return all(cuda_read(library, place, SPOT) == data for _, spots in held for place, data in spots.items())

    def check():
        '''The same, and it then writes other bytes.'''
        was_intact = is_intact()
        for _, spots in held:
            spots.update((place, write(place)) for place in spots)
        return was_intact and library.cuCtxSynchronize() == 0

    def free():
        return sum(library.cuMemFree_v2(held.pop()[0]) for _ in range(len(held)))

    def free_mib():
        free_bytes = c_size_t()
        ok(library.cuMemGetInfo_v2(byref(free_bytes), byref(c_size_t())))
        return free_bytes.value >> 20

    show(os.getpid())
    for line in sys.stdin:
        show(eval(line))
"""
