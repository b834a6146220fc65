"""Layouts of the data sets, the generated set, sampling and augmentation."""
