"""What follows the last round: lids, life size, confidence and advice."""
