"""Ray as the executor. The methods, the solver and the trainer are the same ones that run on one machine."""
