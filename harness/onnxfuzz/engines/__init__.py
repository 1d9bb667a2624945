"""One small adapter per runtime behind one interface, and the worker that they run in."""
