"""One run: the model loop, tools, function members and the embedded model."""
