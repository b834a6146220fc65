"""The higher-order CRF, for semi-supervised VOS or to refine another method."""
