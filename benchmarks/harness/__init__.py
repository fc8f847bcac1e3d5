"""Runs and measures jobs in other processes, and prints the comparisons."""
