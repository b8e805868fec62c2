"""From alignments to coordinates, and measures of the result."""
