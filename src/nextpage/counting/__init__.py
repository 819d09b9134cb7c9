"""The one compiled store of what follows a context, shared by the models."""
