_target_: movos.flow.estimators.Noise
