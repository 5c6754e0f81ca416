"""From a folder, archive, list or table to an ImageSet."""
