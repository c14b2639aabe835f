"""Chooses a network's kernels and precision. The rule is fixed, so that a run repeats."""

from collections.abc import Callable

from dopamine_like.backend.compute import Compute
from dopamine_like.errors import UserError
from dopamine_like.interfaces import Spec
from dopamine_like.networks import inputs
from dopamine_like.networks.q_function import QFunction
from dopamine_like.networks.q_network import Parts


def fastest(new_parts: Callable[[str], Parts], spec: Spec) -> QFunction:
    """`new_parts` builds the network in a precision."""
    compute = Compute()
    precision = compute.image_precision() if inputs.holds_pixels(spec) else "float32"
    tries_sparse = compute.tries_sparse(spec.is_atari)
    first_try = "float32" if tries_sparse else precision
    network = QFunction(new_parts(first_try), spec, first_try, tries_sparse)
    if network.is_sparse:
        return network
    if compute.kernels == "sparse":
        raise UserError(
            "Compute.kernels = 'sparse' needs TensorFlow on a CPU, float32, Compute.eager off, and "
            "a torso of plain convolutions on one image of bytes. Leave it at 'auto'."
        )
    return network if precision == first_try else QFunction(new_parts(precision), spec, precision)
