"""Data preparation and training, run as `python -m train`."""
