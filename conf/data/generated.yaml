# For examples that are drawn from nothing.
defaults: [base, _self_]
