_target_: movos.Raft
iterations: 20
weights: null  # A local copy of torchvision's C_T_SKHT_V1.
