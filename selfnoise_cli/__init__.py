"""The `selfnoise` command, the player and the demo."""
