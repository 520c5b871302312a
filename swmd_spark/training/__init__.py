"""Learn from labels and pairs: S-WMD, structured sparsity, logistic regression and calibration."""
