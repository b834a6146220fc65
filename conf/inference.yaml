# Of the network at test time: auto (bfloat16 where that is fast), float32 or bfloat16.
precision: auto

# See movos.inference.recipe.Recipe. Training stores these with the weights, and null is the paper's value.
# In an evaluation, null is the value that the weights carry.
inference:
  size: null
  keep_aspect: null
  confidence: null
  h: null
  flow_bonus: null
  zoom_size: null
  zoom_margin: null
  zoom_weight: null
  scales: null
