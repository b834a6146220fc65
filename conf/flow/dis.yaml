_target_: movos.flow.estimators.Dis
longest_side: null
remove_camera: false
