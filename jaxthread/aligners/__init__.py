"""Padding, batching and caching around each method: all that lies outside `jit`."""
