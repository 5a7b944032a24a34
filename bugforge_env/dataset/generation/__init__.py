"""Bug generation: the mutation operators, and the sampling loop that programs, projects and PDB sets share."""
