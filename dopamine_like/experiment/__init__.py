"""Running experiments: configs, the Runner, evaluation, checkpoints, logs and reports."""
