# The estimator of the paper's recipes.
defaults: [raft]
