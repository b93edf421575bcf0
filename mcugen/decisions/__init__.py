"""Fitting what `decide` needs to samples: the confidence, and the thresholds of unknown and of anomalous inputs."""
