"""What goes into the extension's zips."""
