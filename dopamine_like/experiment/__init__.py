"""Running experiments: configs, the Runner, evaluation, checkpoints and logs."""

# First, so that Keras and TensorFlow are imported quietly before any module asks for them.
import dopamine_like.backend  # noqa: F401
