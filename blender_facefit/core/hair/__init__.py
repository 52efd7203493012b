"""Hair as geometry: a shell around the head that meets the hair's outline in every photo, with its own texture."""
