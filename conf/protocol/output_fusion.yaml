_target_: movos.OutputFusion
