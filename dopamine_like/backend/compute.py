"""Where, and in what precision, networks run."""

import dataclasses
from typing import Literal

import gin

from dopamine_like import backend, hardware


@gin.configurable
@dataclasses.dataclass(frozen=True)
class Compute:
    """How networks run.

    Attributes:
        precision: That of the hidden layers that read uint8 images; all else is float32. 'auto'
            is bfloat16 where the hardware has it natively.
        eager: Compile nothing, so that a debugger can step through a loss and see its values.
    """

    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    eager: bool = False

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
