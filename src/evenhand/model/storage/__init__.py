"""A model as a folder of files: saving, versions and their migrations, and exports."""
