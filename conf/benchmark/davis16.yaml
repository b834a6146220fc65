_target_: movos.data.benchmarks.Davis
data: ${paths.data}
root: ${paths.davis}
split: val
