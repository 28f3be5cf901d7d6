"""The solvers. They see an objective, and never ask about backend or storage."""
