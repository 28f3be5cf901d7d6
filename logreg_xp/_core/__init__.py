"""From a checked problem to a result, with implicit derivatives. This is what JAX compiles."""
