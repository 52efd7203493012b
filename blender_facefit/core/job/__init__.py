"""The steps that `pipeline` puts in order."""
