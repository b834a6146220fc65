name: feature_fusion
