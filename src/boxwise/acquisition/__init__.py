"""What policies and stopping rules build on: the context, acquisition functions and their optimizer."""
