"""Optical flow: estimators, colour coding and warping."""
