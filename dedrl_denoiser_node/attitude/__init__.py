"""The compiled parts of `GyroDenoiser`. Their state lives in numpy records, which kernels change in place."""
