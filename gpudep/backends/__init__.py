"""The operations that run on a CPU or a GPU. `cpu` and `cuda` are private to this package."""
