"""Simulations that show what a bias, an estimator or a group rule does."""
