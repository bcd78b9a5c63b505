"""What writers must respect: who may read a file, which files are a model's, and what a spreadsheet runs."""
