"""Re-rankers. Each works on a frame of candidates with the columns row (whose list), code, score and merit."""
