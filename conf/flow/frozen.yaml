_target_: movos.Frozen
