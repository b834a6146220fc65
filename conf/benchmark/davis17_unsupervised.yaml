# Each object is scored against the predicted one that suits it best, so this is for tracker=all or all_best.
defaults: [davis17, _self_]
_target_: movos.Davis2017Unsupervised
