"""The clothed body under a head: its skeleton, its template, and the fit of the template to a neck."""
