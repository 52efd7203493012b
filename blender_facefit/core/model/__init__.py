"""The morphable model as a value type, and one importer for each source."""
