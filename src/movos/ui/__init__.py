"""`movos ui`: a page in the browser over `Timeline`."""
