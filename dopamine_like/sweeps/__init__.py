"""Sweeps: `grid` lists the jobs, and `scheduler` hands them to workers, here or on Ray."""
