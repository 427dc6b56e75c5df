"""OpenCL shows only the slot by every door, and hides the profiling that we turn on."""
import pytest
from simnode import POCL, STANDIN_OPENCL, python

pytestmark = pytest.mark.needs("opencl")


def on_gpus(node, source, slot="3,1", **env):
    program = python("from gpuapi import *; cl = OpenCL()\n" + python(source)[-1])
    return node.job(slot, *program, env={**STANDIN_OPENCL, **env})


def on_pocl(host, source):
    program = python("from gpuapi import *; cl = OpenCL(); device, = cl.devices()\n" + python(source)[-1])
    return host.job("opencl:pocl:1", *program, env=POCL)


@pytest.mark.parametrize("identity", ["khr", "uuid", "amd", "nv"])
def test_devices_are_matched_by_whatever_they_tell(nvidia, identity):
    assert on_gpus(nvidia, "show(cl.names(cl.devices()))", STANDIN_IDENTITY=identity).json == nvidia.pci(3, 1)


def test_a_gpu_that_tells_nothing_is_hidden_unless_named_by_its_place(nvidia):
    source = "show(cl.names(cl.devices()))"
    assert on_gpus(nvidia, source, STANDIN_IDENTITY="none").json == []
    assert on_gpus(nvidia, source, "opencl:stand-in:2", STANDIN_IDENTITY="none").json == nvidia.pci(2)


def test_the_default_device_is_the_slots_first(nvidia):
    assert on_gpus(nvidia, "show(cl.names(cl.devices(CL_DEFAULT)))").json == nvidia.pci(3)


def test_a_context_from_a_type_holds_only_the_slot(nvidia):
    assert on_gpus(nvidia, """
        show([cl.names(cl.context_devices(cl.create(cl.clCreateContextFromType, None, c_uint64(kind), None, None)))
              for kind in (CL_ALL, CL_GPU, CL_DEFAULT)])
    """).json == [nvidia.pci(3, 1), nvidia.pci(3, 1), nvidia.pci(3)]


def test_an_empty_slot_writes_a_count_of_0(nvidia):
    assert on_gpus(nvidia, """
        count = c_uint(77)
        show(cl.clGetDeviceIDs(cl.platform, c_uint64(CL_GPU), 0, None, byref(count)), count.value,
             cl.try_create(cl.clCreateContextFromType, None, c_uint64(CL_GPU), None, None)[0])
    """, "none").json == [-1, 0, -1]


def test_a_node_without_a_platform_writes_a_count_of_0(host):
    assert host.job("none", *python("""
        from gpuapi import *
        count = c_uint(77)
        show(ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, byref(count)), count.value)
    """), env={"OCL_ICD_VENDORS": host.etc}).json == [-1001, 0]


def test_a_hidden_handle_is_refused_and_counted(nvidia):
    result = on_gpus(nvidia, """
        hidden, context = cl.hidden_devices()[0], cl.context(cl.devices()[0])
        create_queue = cl.extension("clCreateCommandQueueWithPropertiesKHR", c_void_p)
        show(cl.try_create(cl.clCreateContext, None, 1, byref(hidden), None, None)[0],
             cl.try_create(cl.clCreateCommandQueueWithProperties, context, hidden, None)[0],
             cl.try_create(create_queue, context, hidden, None)[0])
    """)
    assert result.json == [-33, -33, -33]
    assert result.messages[0].startswith("clCreateContext: that device is not one of this job's")
    assert nvidia.record()["guarded_calls"] == 3


def test_extension_pointers_obey_the_slot(nvidia):
    assert on_gpus(nvidia, """
        found, size = (c_void_p * 8)(), c_size_t()
        properties = (c_void_p * 3)(0x1084, cl.platform, 0)
        ok(cl.extension("clGetGLContextInfoKHR")(properties, 0x2007, c_size_t(64), found, byref(size)))
        show(cl.names(cl.devices(function=cl.extension("clGetDeviceIDs"))),
             cl.names(map(c_void_p, found[:size.value // 8])))
    """).json == [nvidia.pci(3, 1)] * 2


@pytest.mark.parametrize("variable", ["CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"])
def test_the_jobs_variable_picks_within_the_slot(nvidia, variable):
    result = nvidia.job("3,1", "env", f"{variable}=1", "cl-client", "list", env=STANDIN_OPENCL)
    assert result.listed == nvidia.pci(1)


def test_cpu_devices_stay_visible_after_the_slots_platform(nvidia):
    vendors = nvidia.directory / "vendors"
    vendors.mkdir()
    (vendors / "a.icd").write_text("libpocl.so.2\n")
    (vendors / "b.icd").write_text(f"{STANDIN_OPENCL['OCL_ICD_VENDORS']}\n")
    env = {"OCL_ICD_VENDORS": vendors, "OCL_ICD_PLATFORM_SORT": "none"}
    listed = nvidia.job("3", "cl-client", "list", env=env).listed
    assert listed[0] == nvidia.pci(3)[0] and len(listed) == 2 and listed[1].startswith("pthread")


@pytest.mark.parametrize("flags", [0, 5], ids=["on the host", "on the device"])
def test_a_deleted_queues_work_is_billed_to_its_own_card(nvidia, flags):
    """The next queue has the same address, and is on the other card."""
    on_gpus(nvidia, f"""
        first, second = cl.devices()
        context, other, event, status = cl.context(first), cl.context(second), c_void_p(), c_int(1)
        kernel = cl.create(cl.clCreateKernel, cl.create(cl.clCreateProgramWithSource, context, 1,
                                                        byref(ctypes.c_char_p(b"")), None), b"")
        ok(cl.clSetKernelArg(kernel, 1, c_size_t(8), byref(c_uint64(5000000))))
        for _ in range(10):
            queue, status.value = cl.queue(context, first), 1
            ok(cl.clEnqueueNDRangeKernel(queue, kernel, 1, None, None, None, 0, None, byref(event)))
            while status.value:
                ok(cl.clGetEventInfo(event, 0x11D3, c_size_t(4), byref(status), None))
            ok(cl.clReleaseCommandQueue(queue))
            again = cl.create(cl.clCreateCommandQueue, other, second, c_uint64({flags}))
            assert again.value == queue.value
            ok(cl.clFinish(again))
    """)
    first, second = nvidia.record()["gpus"]
    assert first["gpu_seconds"] >= 0.04 and second["gpu_seconds"] == 0


def test_pocl_shows_the_named_device_and_its_parts_only(host):
    assert on_pocl(host, """
        every = cl.hidden_devices()
        equally, part = (c_void_p * 3)(0x1086, 1, 0), (c_void_p * 1024)()
        refused = cl.clCreateSubDevices(every[0], equally, 1024, part, None)
        ok(cl.clCreateSubDevices(device, equally, 1024, part, None))
        cl.context(c_void_p(part[0]))
        from_type = cl.create(cl.clCreateContextFromType, None, c_uint64(CL_ALL), None, None)
        place = [other.value for other in every].index
        show(len(every), place(device.value), refused, [place(d.value) for d in cl.context_devices(from_type)])
    """).json == [3, 1, -33, [1]]


def test_forced_profiling_is_hidden(host):
    assert on_pocl(host, """
        context, event, answers = cl.context(device), c_void_p(), []
        memory = cl.buffer(context, 1 << 20)[1]
        for properties in (None, (c_uint64 * 3)(0x1093, 1, 0), (c_uint64 * 3)(0x1093, 2, 0)):
            queue = cl.create(cl.clCreateCommandQueueWithProperties, context, device, properties)
            ok(cl.clEnqueueFillBuffer(queue, memory, b"x", c_size_t(1), c_size_t(0), c_size_t(1 << 20), 0, None,
                                      byref(event)))
            ok(cl.clFinish(queue))
            answers.append([cl.numbers(cl.clGetCommandQueueInfo, queue, 0x1093),
                            cl.numbers(cl.clGetCommandQueueInfo, queue, 0x1098),
                            cl.clGetEventProfilingInfo(event, 0x1282, c_size_t(8), byref(c_uint64()), None)])
        show(answers)
    """).json == [[[0], [], -7], [[1], [0x1093, 1, 0], -7], [[2], [0x1093, 2, 0], 0]]
    assert host.record()["gpus"][0]["method"] == "events"


def test_a_command_buffer_is_timed(host):
    on_pocl(host, """
        context, size = cl.context(device), c_size_t(64 << 20)
        queue, memory = cl.queue(context, device), cl.buffer(context, size.value)[1]
        commands = cl.create(cl.extension("clCreateCommandBufferKHR", c_void_p), 1, byref(queue), None)
        ok(cl.extension("clCommandFillBufferKHR")(commands, None, memory, b"x", c_size_t(1), c_size_t(0), size,
                                                  0, None, None, None))
        ok(cl.extension("clFinalizeCommandBufferKHR")(commands))
        ok(cl.extension("clEnqueueCommandBufferKHR")(0, None, commands, 0, None, None))
        ok(cl.clFinish(queue))
    """)
    assert host.record()["gpus"][0]["gpu_seconds"] > 0
