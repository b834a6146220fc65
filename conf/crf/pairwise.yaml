refiner: null
