"""Label and detection files, data sets, tiling, augmentation and loading."""
