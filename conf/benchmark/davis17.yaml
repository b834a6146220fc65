# Each object is scored apart, so this needs tracker=mask.
_target_: movos.Davis2017
data: ${paths.data}
root: ${paths.davis17}
split: val
