"""What a model says: the forms that its output takes, and the kinds of signal that it can mean."""
