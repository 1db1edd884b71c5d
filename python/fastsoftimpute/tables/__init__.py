"""`SoftImputer`: the gaps in a table."""
