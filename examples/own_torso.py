"""A torso of your own: residual blocks.

dopamine-like train --base_dir=runs/torso --env=CartPole-v1 \
  --gin_bindings='import own_torso' --gin_bindings='QNetwork.torso=@residual'
"""

import gin
import keras


@gin.configurable
def residual(x, layers, width=64, blocks=2):
    x = layers.hidden(layers.flatten(x), width)
    for _ in range(blocks):
        x = x + keras.layers.Dense(width)(layers.hidden(x, width))
    return x
