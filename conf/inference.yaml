# Of the network in validation and test: float32, bfloat16, int8, or auto, the fastest that the hardware has.
# Only float32 gives the same scores on every machine. `movos segment` runs at auto.
precision: float32
engine: auto  # OpenVINO on an x86 CPU, and else torch. cuda_graphs is an option on NVIDIA cards.
stride: 1  # The test sees one frame in this many. For quick comparisons, not for reporting.
table: null  # The key in published.toml of the figures that `movos table` puts beside ours.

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
