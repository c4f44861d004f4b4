"""Publishing a recording on the topics that the nodes listen to."""
