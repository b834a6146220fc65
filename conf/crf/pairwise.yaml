defaults: [higher_order, _self_]
refiner: null
