# The full model. `schema` is `CrfConfig` in src/movos/config.py, which has the other options.
defaults: [schema, _self_]
refiner: refiner  # The shipped weights. Or sam2, or a file of our weights or of RGMP's.
