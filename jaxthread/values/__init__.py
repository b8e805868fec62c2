"""Plain values: proteins, alignments and models. They know no file format and no network."""
