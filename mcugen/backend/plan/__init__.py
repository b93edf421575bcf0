"""Which kernel runs each stage, in what order, and where its tensors lie."""
