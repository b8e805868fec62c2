"""Results to look at: in a browser, a notebook, a figure or a terminal."""
