"""Oriented object detection in aerial images with SES-Net, on Jittor."""
