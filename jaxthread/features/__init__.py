"""Sequences, profiles and structures as arrays."""
