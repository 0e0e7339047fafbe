def pytest_collection_modifyitems(items):
    """The longest test goes first, so that no worker is left idle while it ends."""
    items.sort(key=lambda item: item.path.name != "test_interpreted.py")
