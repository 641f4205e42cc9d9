"""Data as people have it: images, arrays and labels, and scores against those labels."""
