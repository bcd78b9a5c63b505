"""The methods, a file for each. Each registers itself, and is found when a method is first asked for."""
