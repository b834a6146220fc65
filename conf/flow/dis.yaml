_target_: movos.Dis
longest_side: null
remove_camera: false
