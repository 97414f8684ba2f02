"""What tests and screens return."""
