"""`push`: a model over a sliding window, which computes only what the last window did not."""
