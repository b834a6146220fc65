_target_: movos.Davis
data: ${paths.data}
root: ${paths.davis}
split: val
