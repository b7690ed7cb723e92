"""Facts about a file or a data set, and pictures of its clouds or scenes."""
