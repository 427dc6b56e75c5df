"""The variables with which each scheduler starts a job on some of a node's cards."""


def slurm_cards(node):
    """The addresses, in the order in which Slurm numbers them."""
    return [gpu["pci"] for gpu in sorted(node.gpus, key=lambda gpu: int(gpu["minor"]))]


def slurm(node, *cards):
    numbers = ",".join(map(str, sorted(slurm_cards(node).index(pci) for pci in node.pci(*cards))))
    variable = "ROCR_VISIBLE_DEVICES" if node.gpus[0]["vendor"] == "amd" else "CUDA_VISIBLE_DEVICES"
    return {"SLURM_JOB_ID": 7, "SLURM_JOB_GPUS": numbers, variable: numbers}


def htcondor(node, *cards, by_uuid=True):
    names = [node.uuid(card)[:12] if by_uuid else f"CUDA{card}" for card in cards]
    return {"_CONDOR_SLOT": "slot1_1", "_CONDOR_AssignedGPUs": ", ".join(names),
            "CUDA_VISIBLE_DEVICES": ",".join(name.removeprefix("CUDA") for name in names)}
