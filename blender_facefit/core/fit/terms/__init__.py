"""The kinds of evidence, each as residuals with their Jacobian."""
