"""Detections as files: DOTA text and GIS layers."""
