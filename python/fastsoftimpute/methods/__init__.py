"""What is built from solves: unshrinking, Hard-Impute, MC+, scaling and new rows."""
