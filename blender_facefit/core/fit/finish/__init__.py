"""From a fit to a finished face: the face at rest, its lids, its life size, its confidence and the advice."""
