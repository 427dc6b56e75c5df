"""Programs for PyTorch, JAX and CuPy, shared by the simulated and the hardware checks. Each prints JSON."""

TORCH_UUIDS = """
    import json, torch
    count = torch.cuda.device_count()
    print(json.dumps([str(torch.cuda.get_device_properties(i).uuid) for i in range(count)]))
"""

COUNT = {
    "torch": "import torch; print(torch.cuda.device_count())",
    "jax": "import jax; print(len([d for d in jax.devices() if d.platform == 'gpu']))",
    "cupy": "import cupy; print(cupy.cuda.runtime.getDeviceCount())",
}

# On the simulated node the results are garbage, so only hardware compares them.
WORK = {
    "torch": """
        import json, torch
        torch.manual_seed(1)
        a = torch.randn(512, 512).cuda()
        image = torch.nn.functional.conv2d(a[None, None], a[None, None, :3, :3])
        total = torch.zeros_like(a) + a @ a
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            total += a
        graph.replay()
        rows = sum(len(batch) for batch in torch.utils.data.DataLoader(range(64), num_workers=2))
        print(json.dumps([total.sum().item(), image.sum().item(), rows]))
    """,
    "jax": "import jax.numpy as np; print(int((np.arange(1000) * 2).sum()))",
    "cupy": "import cupy; print(int(cupy.zeros(1000, 'int32').get().sum()))",
}

TORCH_ALLOCATORS = ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"]

# Prints the total in MiB, the blocks of 256 MiB that fitted, and that it could go on afterwards.
TORCH_FILL = """
    import json, torch
    def block():
        return torch.empty(256 << 20, dtype=torch.uint8, device="cuda")
    blocks = []
    try:
        while len(blocks) < 32:
            blocks.append(block())
    except torch.OutOfMemoryError:
        count = len(blocks)
    blocks.clear()
    print(json.dumps([torch.cuda.get_device_properties(0).total_memory >> 20, count, block().is_cuda]))
"""

# Each holds memory that no allocation names: all of its libraries' code, or a communicator's.
TORCH_OVERHEADS = {
    "eager loading": """
        import os
        os.environ["CUDA_MODULE_LOADING"] = "EAGER"
        import torch
        a = torch.zeros(512, 512, device="cuda")
        torch.nn.functional.conv2d((a @ a)[None, None], a[None, None, :3, :3])
        blocks = []
        try:
            while len(blocks) < 32:
                blocks.append(torch.empty(256 << 20, dtype=torch.uint8, device="cuda"))
        except torch.OutOfMemoryError:
            pass
    """,
    "NCCL's start": """
        import torch, torch.distributed as distributed
        distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1,
                                       device_id=torch.device("cuda:0"))
        distributed.all_reduce(torch.zeros(8, device="cuda"))
        distributed.destroy_process_group()
    """,
}

JAX_PREALLOCATION = """
    import jax
    jax.device_put(1).block_until_ready()
    print(jax.devices()[0].memory_stats()["bytes_limit"] >> 20)
"""

# Holds so many MiB, with known bytes at both ends of each tensor. For each line, it says whether they are intact.
TORCH_NOTEBOOK = """
    import json, sys, torch
    tensors = [torch.empty(min({mib} - start, 1024) << 20, dtype=torch.uint8, device="cuda")
               for start in range(0, {mib}, 1024)]
    ends = [end for tensor in tensors for end in (tensor[:1 << 16], tensor[-1 << 16:])]
    data = [torch.randint(256, end.shape, dtype=torch.uint8) for end in ends]
    for end, wanted in zip(ends, data):
        end.copy_(wanted)
    square = torch.ones(64, 64, device="cuda")
    print("true", flush=True)
    for line in sys.stdin:
        square @ square
        print(json.dumps(all(torch.equal(end.cpu(), wanted) for end, wanted in zip(ends, data))), flush=True)
"""
