_target_: movos.Precomputed
made_with: raft
