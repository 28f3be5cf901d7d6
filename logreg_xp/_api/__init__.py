"""The public functions: check the arguments, read tables and pick the backend."""
