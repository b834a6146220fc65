# The network alone, frame by frame.
{}
