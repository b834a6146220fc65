_target_: movos.ImageOnly
