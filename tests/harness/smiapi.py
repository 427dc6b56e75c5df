"""AMD's SMI libraries, for the Python programs that tests run under `with-smi`."""
import ctypes
from ctypes import byref, c_uint32, c_uint64

from gpuapi import ok, out

VRAM = 0


def rsmi(path="librocm_smi64.so", mode=ctypes.RTLD_LOCAL):
    library = ctypes.CDLL(path, mode)
    ok(library.rsmi_init(c_uint64(0)))
    return library


def ask(function, *arguments, kind=c_uint64):
    """Calls a function whose last argument takes the result."""
    result = kind()
    ok(function(*arguments, byref(result)))
    return result.value


def address(number):
    return f"{number >> 32:04x}:{number >> 8 & 0xff:02x}:{number >> 3 & 0x1f:02x}.{number & 7}"


def rsmi_cards(library):
    """Each card's address, and its memory and the part in use, in MiB."""
    return [[address(ask(library.rsmi_dev_pci_id_get, i)), ask(library.rsmi_dev_memory_total_get, i, VRAM) >> 20,
             ask(library.rsmi_dev_memory_usage_get, i, VRAM) >> 20]
            for i in range(out(library.rsmi_num_monitor_devices, kind=c_uint32).value)]


def amdsmi():
    import amdsmi as module
    module.amdsmi_init()
    return module


def amdsmi_cards(module):
    """The same through the Python module."""
    return [[address(module.amdsmi_get_gpu_bdf_id(gpu)),
             module.amdsmi_get_gpu_memory_total(gpu, module.AmdSmiMemoryType.VRAM) >> 20,
             module.amdsmi_get_gpu_memory_usage(gpu, module.AmdSmiMemoryType.VRAM) >> 20]
            for gpu in module.amdsmi_get_processor_handles()]
