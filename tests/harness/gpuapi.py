"""The vendors' libraries through ctypes, for the Python programs that tests run as jobs."""
import ctypes
import json
from ctypes import byref, c_int, c_size_t, c_uint, c_uint64, c_void_p

CL_DEFAULT, CL_CPU, CL_GPU, CL_ALL = 1, 2, 4, 0xFFFFFFFF


def show(*values):
    print(json.dumps(values[0] if len(values) == 1 else values), flush=True)


def ok(code):
    assert code == 0, f"the vendor's code is {code}"


def out(function, *arguments, kind=c_void_p):
    """Calls a function whose first argument takes the result."""
    result = kind()
    ok(function(byref(result), *arguments))
    return result


def addresses(get_count, get_address):
    """The PCI addresses of the devices, in the order of the CUDA driver, its runtime or HIP."""
    count, text = c_int(), ctypes.create_string_buffer(32)
    get_count(byref(count))
    return [ok(get_address(text, 32, i)) or text.value.decode().lower() for i in range(count.value)]


def cuda(path="libcuda.so.1"):
    library = ctypes.CDLL(path)
    library.cuInit(0)
    return library


def cuda_addresses(library):
    return addresses(library.cuDeviceGetCount, library.cuDeviceGetPCIBusId)


def cuda_context(library, device=0):
    context = out(library.cuDevicePrimaryCtxRetain, device)
    ok(library.cuCtxSetCurrent(context))
    return context


def cuda_module(library, ptx):
    """Returns the code and the module."""
    module = c_void_p()
    source = f".version 6.0\n.target sm_70\n.address_size 64\n{ptx}"
    return library.cuModuleLoadData(byref(module), source.encode()), module


def cuda_kernel(library, ptx=".visible .entry kernel(.param .b64 argument) { ret; }"):
    code, module = cuda_module(library, ptx)
    ok(code)
    return out(library.cuModuleGetFunction, module, b"kernel")


def cuda_launch(library, kernel, microseconds=1):
    argument = c_uint64()
    arguments = (c_void_p * 1)(ctypes.addressof(argument))
    return library.cuLaunchKernel(kernel, microseconds, 1, 1, 1, 1, 1, 0, None, arguments, None)


def cuda_read(library, address, size):
    host = ctypes.create_string_buffer(size)
    ok(library.cuMemcpyDtoH_v2(host, c_size_t(address), c_size_t(size)))
    return host.raw


def cuda_green_context(library, device=0):
    """One with all of the device's multiprocessors."""
    resource = (c_uint64 * 64)()
    ok(library.cuDeviceGetDevResource(device, resource, 1))
    return out(library.cuGreenCtxCreate, out(library.cuDevResourceGenerateDesc, resource, 1), device, 1)


def hip():
    for version in (7, 6, 5):
        try:
            return ctypes.CDLL(f"libamdhip64.so.{version}")
        except OSError:
            pass


def hip_addresses(library):
    return addresses(library.hipGetDeviceCount, library.hipDeviceGetPCIBusId)


def nvml():
    library = ctypes.CDLL("libnvidia-ml.so.1")
    ok(library.nvmlInit_v2())
    return library


def nvml_device(library, index):
    device = c_void_p()
    ok(library.nvmlDeviceGetHandleByIndex_v2(index, byref(device)))
    return device


def nvml_uuid(library, device):
    text = ctypes.create_string_buffer(96)
    ok(library.nvmlDeviceGetUUID(device, text, 96))
    return text.value.decode()


class OpenCL:
    """The ICD loader, with its first platform."""

    def __init__(self):
        self.library = ctypes.CDLL("libOpenCL.so.1")
        self.platform = c_void_p()
        ok(self.clGetPlatformIDs(1, byref(self.platform), None))

    def __getattr__(self, name):
        return getattr(self.library, name)

    def extension(self, name, returns=c_int):
        lookup = self.clGetExtensionFunctionAddressForPlatform
        lookup.restype = c_void_p
        return ctypes.CFUNCTYPE(returns)(lookup(self.platform, name.encode()))

    def try_create(self, function, *arguments):
        """Returns the code and the object."""
        code = c_int()
        function.restype = c_void_p
        made = c_void_p(function(*arguments, byref(code)))
        return code.value, made

    def create(self, function, *arguments):
        code, made = self.try_create(function, *arguments)
        ok(code)
        return made

    def devices(self, kind=CL_ALL, function=None):
        found, count = (c_void_p * 64)(), c_uint()
        (function or self.clGetDeviceIDs)(self.platform, c_uint64(kind), 64, found, byref(count))
        return [c_void_p(device) for device in found[:count.value]]

    def hidden_devices(self):
        """Every device, from the driver's dispatch table, which no preload can filter."""
        table = ctypes.cast(self.platform, ctypes.POINTER(ctypes.POINTER(c_void_p)))[0]
        return self.devices(function=ctypes.CFUNCTYPE(c_int)(table[2]))

    def ask(self, function, thing, question):
        answer, size = ctypes.create_string_buffer(4096), c_size_t()
        ok(function(thing, question, c_size_t(4096), answer, byref(size)))
        return answer.raw[:size.value]

    def numbers(self, function, thing, question):
        return list(memoryview(self.ask(function, thing, question)).cast("Q"))

    def names(self, devices):
        return [self.ask(self.clGetDeviceInfo, device, 0x102B)[:-1].decode() for device in devices]

    def context(self, device):
        return self.create(self.clCreateContext, None, 1, byref(device), None, None)

    def context_devices(self, context):
        return [c_void_p(device) for device in self.numbers(self.clGetContextInfo, context, 0x1081)]

    def queue(self, context, device):
        return self.create(self.clCreateCommandQueue, context, device, c_uint64(0))

    def buffer(self, context, size):
        return self.try_create(self.clCreateBuffer, context, c_uint64(1), c_size_t(size), None)
