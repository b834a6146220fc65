"""The higher-order CRF: visual words, the superpixel graph and the solvers."""
