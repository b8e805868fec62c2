"""Side chains on a backbone: predicted, chosen so that they fit together, and relaxed."""
