_target_: movos.FeatureFusion
