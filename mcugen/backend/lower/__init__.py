"""From a graph to the stages that kernels run."""
