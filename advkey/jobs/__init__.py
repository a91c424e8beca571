"""Running independent jobs side by side: on several devices, or on a Slurm cluster."""
