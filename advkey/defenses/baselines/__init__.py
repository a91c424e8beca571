"""The keyless detectors that Zhu et al. compare with (V-C and Table III)."""
