"""Rebuilds the papers' tables and figures. See docs/reproducing.md."""
