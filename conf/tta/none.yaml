_target_: movos.inference.predictor.Augmentation
sizes: []
flip: false
