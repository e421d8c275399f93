"""One module for each kind of result: what to say about it, in no particular format."""
