refiner: null
settings:
  alpha: 0.0
