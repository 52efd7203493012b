"""The steps by which `tools.learn_parts` learns the segmentation."""
