_target_: movos.flow.estimators.Frozen
