"""Where, and in what precision, networks run."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import gin

from dopamine_like import backend, hardware
from dopamine_like.errors import UserError

_DEVICES = Path("/dev")
_HIDING_VALUES = {"CUDA_VISIBLE_DEVICES": ("", "-1"), "JAX_PLATFORMS": ("cpu",)}


@gin.configurable
@dataclasses.dataclass(frozen=True)
class Compute:
    """How networks run.

    Attributes:
        precision: That of the hidden layers that read uint8 images; all else is float32. 'auto'
            is float32 on the sparse kernels, and otherwise bfloat16 where the hardware has it.
        kernels: 'sparse' skips the arithmetic on what a batch's screens have in common, which
            changes results only by rounding. 'auto' does so wherever those kernels can run the
            network, unless native bfloat16 may be quicker, as it is on a camera's images.
        eager: Compile nothing, so that a debugger can step through a loss and see its values.
    """

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    kernels: Literal["auto", "sparse", "dense"] = "auto"
    eager: bool = False

    def tries_sparse(self, is_atari: bool) -> bool:
        """On Atari the sparse kernels beat bfloat16, even in the two busy games that were timed."""
        if backend.NAME != "tensorflow" or backend.accelerator() or self.eager:
            return False
        if self.kernels != "auto":
            return self.kernels == "sparse" and self.precision != "bfloat16"
        return self.image_precision() == "float32" or (is_atari and self.precision == "auto")

    def image_precision(self) -> str:
        if self.precision != "auto":
            return self.precision
        if accelerator := backend.accelerator():
            native = accelerator.has_bfloat16
        else:
            # Only TensorFlow's oneDNN kernels are known to gain from the CPU's bfloat16.
            native = backend.NAME == "tensorflow" and hardware.cpu_has_bfloat16()
        return "bfloat16" if native else "float32"


def device_name() -> str:
    accelerator = backend.accelerator()
    return accelerator.name if accelerator else f"CPU ({hardware.cores()} cores)"


def why_no_gpu() -> str | None:
    """Says why an NVIDIA GPU goes unused, if this machine has one that does."""
    if backend.accelerator() or not any(_DEVICES.glob("nvidia[0-9]*")):
        return None
    cause = (
        f"{backend.NAME} was told not to use it, or lacks its GPU libraries or a new enough "
        f"driver. Try `pip install '{backend.GPU_PACKAGE}'`; TF_CPP_MIN_LOG_LEVEL=0 shows its log."
    )
    for name, hiding in _HIDING_VALUES.items():
        if (value := os.environ.get(name)) in hiding:
            cause = f"{name} is {value!r}."
    return f"This machine's GPU is unused: {cause}"


@contextlib.contextmanager
def gpu_errors_explained() -> Iterator[None]:
    """For a network's first pass, which is where a GPU that is too old shows."""
    try:
        yield
    except backend.GPU_ERRORS as error:
        raise UserError(
            f"{device_name()} cannot run this network: {str(error).strip().splitlines()[0]} "
            "Current cuDNN needs a GPU newer than the V100. To train on the CPU, set "
            "CUDA_VISIBLE_DEVICES=''."
        ) from error
