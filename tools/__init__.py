"""The commands that the manual shows. What they are made of is in the folders, by purpose."""
