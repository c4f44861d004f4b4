"""Learning the sound of a robot, and the network that filters it out."""
