"""Steps that the processes of an MPI job take together."""
