"""Writers of network files. They take plain data, so the model can import them."""
