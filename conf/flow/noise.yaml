_target_: movos.Noise
