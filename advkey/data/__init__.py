"""Labelled images from the formats that people have, as uint8 N×C×H×W."""
