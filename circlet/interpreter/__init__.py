"""The runtime graph, shape propagation, the arena and the Interpreter."""
