"""What is computed: typed tensors, operators, the graph, its interpreter and its passes."""
