"""Runs the core in a child process: a task goes in, progress and results come out. Nothing here imports bpy."""
