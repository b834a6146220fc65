defaults: [davis16, _self_]
split: trainval
