# The full model. `CrfConfig` in src/movos/config.py has the other options, and their defaults.
refiner: sam2  # Or a file of RGMP weights.
