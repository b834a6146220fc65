_target_: movos.OutputSelection
