"""From photos to the head's maps. Its tuned numbers were chosen by eye, unless a comment says how one was measured."""
