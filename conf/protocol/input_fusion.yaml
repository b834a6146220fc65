_target_: movos.InputFusion
