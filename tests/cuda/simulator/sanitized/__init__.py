"""Kernels that g++ builds from their unchanged source, with ASan and UBSan."""
