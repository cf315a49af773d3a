"""Choosing a device and the precision that is fast on it."""

import os
import subprocess
from functools import cache

import torch

from kcfs.nn.compat import cpu_has_bf16
from kcfs.support.errors import UsageError
from kcfs.support.progress import log


def select_device(name: str | int = "") -> torch.device:
    """Resolves `--device`: empty (CUDA if there is one, else the CPU), cpu, mps or GPU indexes."""
    choice = str(name).strip().lower() or ("cuda" if torch.cuda.is_available() else "cpu")
    if choice == "cpu" and not str(name).strip() and (advice := _advice_on_unused_gpu()):
        log.warning("This runs on the CPU, as %s", advice)
    if choice not in ("cpu", "mps"):
        choice = _gpu_of_this_process(choice)
    if choice == "cpu" or (choice == "mps" and torch.backends.mps.is_available()):
        return torch.device(choice)
    index = choice.removeprefix("cuda:")
    gpus = torch.cuda.device_count()
    if index.isdecimal() and int(index) < gpus:
        return torch.device("cuda", int(index))
    if index.isdecimal() and not gpus and (advice := _advice_on_unused_gpu()):
        raise UsageError(f"--device {name}: {advice}")
    if choice == "mps":
        cause = "PyTorch finds no Apple GPU"
    elif index.isdecimal():
        cause = f"PyTorch finds {gpus or 'no'} CUDA GPU{'s' if gpus > 1 else ''}"
    else:
        cause = "expected cpu, mps or a GPU's number"
    raise UsageError(f"--device {name}: {cause}. Use --device cpu, or leave the option out.")


@cache
def _advice_on_unused_gpu() -> str | None:
    """Why PyTorch cannot use this computer's NVIDIA card, and what to install. None without one."""
    if "CUDA_VISIBLE_DEVICES" in os.environ:  # the user has chosen which cards are seen
        return None
    try:
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        cards = subprocess.run(query, capture_output=True, text=True, check=True, timeout=10).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    card = cards.strip().partition("\n")[0]
    if not torch.version.cuda:
        return (
            f"this PyTorch was built without CUDA, and cannot use the {card}. Uninstall torch and "
            "torchvision, and install their CUDA builds as https://pytorch.org/get-started says."
        )
    return (
        f"this PyTorch needs CUDA {torch.version.cuda}, which the driver of the {card} does not "
        "offer. Update the driver, or install a build for an older CUDA from "
        "https://pytorch.org/get-started."
    )


def _gpu_of_this_process(choice: str) -> str:
    """The GPU that this process uses. Under `torchrun`, each takes one of those listed."""
    local_rank = int(os.environ.get("LOCAL_RANK", 0))
    if choice == "cuda":
        return str(local_rank)
    listed = [index.strip() for index in choice.split(",")]
    if len(listed) != int(os.environ.get("LOCAL_WORLD_SIZE", 1)):
        raise UsageError(
            f"--device {choice}: each GPU needs one process. Start the script with "
            f"`torchrun --nproc-per-node {len(listed)}` in place of `python`."
        )
    return listed[local_rank]


def fast_dtype(device: torch.device) -> torch.dtype:
    """The 16-bit type that the device computes natively, or float32: emulation is slower."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    if device.type == "cpu" and cpu_has_bf16():
        return torch.bfloat16
    return torch.float32


def precision(device: torch.device, noamp: bool) -> torch.dtype:
    """The dtype to compute in: float32 with `--noamp`, or else the fastest on the device."""
    return torch.float32 if noamp else fast_dtype(device)


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    """A context of mixed precision in `dtype`. With float32 it does nothing."""
    mixed = dtype != torch.float32
    return torch.autocast(device.type, dtype if mixed else None, enabled=mixed)
