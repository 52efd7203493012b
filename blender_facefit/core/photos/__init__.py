"""From files to observations: decoding, video frames, faces, landmarks and masks."""
