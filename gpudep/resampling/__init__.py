"""Random streams, batching, stopping, tail estimates and multiplicity."""
