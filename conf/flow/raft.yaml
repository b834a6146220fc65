_target_: movos.flow.estimators.Raft
iterations: 20
weights: null  # A local copy of torchvision's C_T_SKHT_V1.
