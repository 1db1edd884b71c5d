"""The tables and simulations of Mazumder, Hastie and Tibshirani (2010), beside their figures."""
