"""Turn each kind of model file into the one model type."""
