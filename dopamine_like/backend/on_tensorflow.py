"""The backend functions on TensorFlow. The package's docstring gives their contracts."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.client import device_lib

from dopamine_like import hardware

_FIRST_GPU_WITH_BFLOAT16 = (8, 0)
# An update has two lanes of independent work: the target network beside the online one, then
# weight gradients beside input gradients. On two cores, a lane each beats splitting every kernel.
_LANES = 2


def _set_up_devices() -> None:
    # These raise if the user's program has run TensorFlow already; its settings then stand.
    with contextlib.suppress(RuntimeError):
        if hardware.cores() <= _LANES:
            tf.config.threading.set_intra_op_parallelism_threads(1)
        tf.config.threading.set_inter_op_parallelism_threads(_LANES)
        for gpu in tf.config.list_physical_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)
    # A fused function is traced once for each shape of variable, which is no cause for advice.
    tf.get_logger().addFilter(lambda record: "retracing" not in record.getMessage())


_set_up_devices()


@functools.cache
def accelerator() -> hardware.Accelerator | None:
    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        return None
    details = tf.config.experimental.get_device_details(gpus[0])
    device = next(d for d in device_lib.list_local_devices() if d.device_type == "GPU")
    return hardware.Accelerator(
        name=details.get("device_name", "GPU"),
        memory_bytes=device.memory_limit,
        has_bfloat16=details.get("compute_capability", (0, 0)) >= _FIRST_GPU_WITH_BFLOAT16,
    )


def _placed(on_host: bool) -> contextlib.AbstractContextManager[Any]:
    return tf.device("CPU:0") if on_host else contextlib.nullcontext()


def compile_function(
    function: Callable[..., Any],
    reads: Sequence[keras.Variable] = (),
    writes: Sequence[keras.Variable] = (),
    xla: bool = False,
    on_host: bool = False,
) -> Callable[..., Any]:
    """A GPU always gets XLA. The CPU gets it on request: its convolutions are slow there."""
    del reads, writes  # TensorFlow finds the variables by itself.
    on_gpu = accelerator() is not None and not on_host
    # Finding the graph here, by shapes alone, takes half the time of a call to a `tf.function`.
    traced: dict[tuple[Any, ...], tuple[Any, Any]] = {}

    def trace(arguments: Any, tensors: list[tf.Tensor]) -> tuple[Any, Any]:
        forms = []

        def flat(*inputs: tf.Tensor) -> list[Any]:
            forms.append(function(*tf.nest.pack_sequence_as(arguments, inputs)))
            return tf.nest.flatten(forms[-1])

        graph = tf.function(flat, jit_compile=xla or on_gpu, autograph=False)
        return graph.get_concrete_function(*tensors), forms[-1]

    def call(*arguments: Any) -> Any:
        with _placed(on_host):
            tensors = [tf.constant(array) for array in tf.nest.flatten(arguments)]
            shapes = tuple(array.shape for array in tf.nest.flatten(arguments))
            if shapes not in traced:
                traced[shapes] = trace(arguments, tensors)
            graph, form = traced[shapes]
            results = [None if x is None else x.numpy() for x in graph(*tensors)]
        return tf.nest.pack_sequence_as(form, results)

    return call


def fuse(function: Callable[..., Any]) -> Callable[..., Any]:
    return tf.function(function, jit_compile=True, autograph=False)


def descent(
    optimizer: keras.optimizers.Optimizer, variables: Sequence[keras.Variable]
) -> Callable[[Sequence[Any], Any], None]:
    """One kernel per variable lets the last layer's update overlap the first layers' gradients."""
    optimizer.build(variables)
    update_step = optimizer.update_step

    def fused_for(variable: tf.Variable) -> Callable[..., None]:
        return fuse(lambda gradient, scale, rate: update_step(gradient * scale, variable, rate))

    fused = {id(variable.value): fused_for(variable.value) for variable in variables}

    def descend(gradients: Sequence[Any], scale: Any) -> None:
        optimizer.update_step = lambda gradient, variable, rate: fused[id(variable)](
            gradient, scale, tf.convert_to_tensor(rate)
        )
        optimizer.apply(gradients)

    return descend


def gradients(
    function: Callable[[], tuple[Any, Any]], variables: Sequence[keras.Variable]
) -> tuple[list[Any], Any]:
    sources = [variable.value for variable in variables]
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(sources)
        loss, extras = function()
    found = tape.gradient(loss, sources, unconnected_gradients=tf.UnconnectedGradients.ZERO)
    return [tf.convert_to_tensor(gradient) for gradient in found], extras


def global_norm(arrays: Sequence[Any]) -> Any:
    return tf.linalg.global_norm(arrays)


def repeat(function: Callable[[Any], Any], inputs: Any) -> Any:
    # Traced ahead, because the loop must know the form of its results.
    one = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape[1:], x.dtype), inputs)
    step = tf.function(function, autograph=False).get_concrete_function(one)
    results = tf.nest.map_structure(tf.TensorSpec.from_tensor, step.structured_outputs)
    return tf.map_fn(step, inputs, fn_output_signature=results, parallel_iterations=1)


def repeats_well(convolutional: bool) -> bool:
    return True


def zeros(shape: tuple[int, ...], dtype: str, on_host: bool = False) -> keras.Variable:
    with _placed(on_host):
        return keras.Variable("zeros", shape, dtype, trainable=False)


def read_rows(variable: keras.Variable, indices: Any) -> Any:
    return tf.gather(variable.value, indices)


def write_rows(variable: keras.Variable, indices: Any, rows: Any) -> None:
    variable.value.scatter_update(tf.IndexedSlices(rows, indices))
