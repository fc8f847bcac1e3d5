"""Typed configs, and their loading from YAML."""
