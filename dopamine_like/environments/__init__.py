"""Batches of N environments behind one interface, `batch.Environments`."""
