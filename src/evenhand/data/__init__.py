"""The schema, the log and its side tables, as codes and arrays."""
