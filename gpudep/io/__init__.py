"""Reading and writing files, and matching their samples."""
