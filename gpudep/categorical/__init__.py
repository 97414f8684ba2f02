"""Dependence between categorical variables: measures, tests and screens."""
