# Training ends without a test.
{}
