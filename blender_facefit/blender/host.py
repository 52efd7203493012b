"""How Blender has loaded FaceFit."""

ADD_ON = __package__.rpartition(".")[0]
IS_EXTENSION = ADD_ON.startswith("bl_ext.")  # or else pip has installed it
