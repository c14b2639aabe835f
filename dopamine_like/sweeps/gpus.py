"""This machine's NVIDIA GPUs, found without a backend, which would hold memory on each."""

import os
import shutil
import subprocess
from typing import NamedTuple

VISIBLE = "CUDA_VISIBLE_DEVICES"
NONE_VISIBLE = {VISIBLE: "", "JAX_PLATFORMS": "cpu"}

_QUERY = ["nvidia-smi", "--query-gpu=index,uuid,memory.free", "--format=csv,noheader,nounits"]
_SECONDS_TO_ANSWER = 30


class _Gpu(NamedTuple):
    position: str
    uuid: str
    free_mebibytes: str


def free_memory() -> dict[str, int]:
    """Returns the free bytes of each GPU that may be used, by its name in CUDA_VISIBLE_DEVICES.

    It gives 0 where that is not known, as for a MIG slice.
    """
    present = _present()
    if VISIBLE not in os.environ:
        return {gpu.uuid: _bytes(gpu) for gpu in present}
    free = {}
    for name in map(str.strip, os.environ[VISIBLE].split(",")):
        meant = [
            gpu for gpu in present if name == gpu.position or (name and gpu.uuid.startswith(name))
        ]
        if not (meant or name.startswith("MIG-")):
            break  # CUDA too ignores all from the first name that it does not know.
        free[name] = _bytes(meant[0]) if meant else 0
    return free


def _present() -> list[_Gpu]:
    if not shutil.which(_QUERY[0]):
        return []
    try:
        answer = subprocess.check_output(_QUERY, text=True, timeout=_SECONDS_TO_ANSWER)
    except subprocess.SubprocessError:  # There is no driver, or no GPU.
        return []
    rows = [line.split(", ") for line in answer.splitlines()]
    return [_Gpu(*row) for row in rows if len(row) == len(_Gpu._fields)]


def _bytes(gpu: _Gpu) -> int:
    return int(gpu.free_mebibytes) * 2**20 if gpu.free_mebibytes.isdecimal() else 0
