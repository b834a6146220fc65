_target_: movos.flow.estimators.Precomputed
made_with: raft
