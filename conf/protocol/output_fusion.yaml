name: output_fusion
