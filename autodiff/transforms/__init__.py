"""Functions that take a function and give another: derivatives, batching and tracing."""
