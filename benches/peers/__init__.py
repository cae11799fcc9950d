"""Other runtimes, set up to do the same work as the engine."""
