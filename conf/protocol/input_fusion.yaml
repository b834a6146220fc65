name: input_fusion
