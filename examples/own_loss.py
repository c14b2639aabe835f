"""A loss of your own: conservative Q-learning, which holds down the actions not taken.

dopamine-like train --base_dir=runs/loss --env=CartPole-v1 --gin_files=rainbow \
  --gin_files=for_classic --gin_bindings='import own_loss' \
  --gin_bindings='DQNAgent.loss=@conservative'
"""

import gin
from keras import ops


@gin.configurable
def conservative(batch, weight=0.01):
    gap = ops.logsumexp(batch.q_values, axis=1) - batch.q
    batch.log("gap", gap)  # A column of metrics.csv, and a curve in TensorBoard.
    return batch.usual_loss + weight * gap
