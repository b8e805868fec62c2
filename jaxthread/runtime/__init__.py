"""Padding, compiling, devices, progress and atomic writes. No biology."""
