# The full model. `schema` is `CrfConfig` in src/movos/config.py, which has the other options.
defaults: [schema, _self_]
refiner: sam2  # Or a file of RGMP weights.
