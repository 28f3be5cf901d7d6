"""The maths: the likelihood and its gradient, the penalty, and X as a linear map."""
