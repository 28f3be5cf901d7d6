"""scikit-learn's interface: warnings, cross-validation, streams and stored models."""
