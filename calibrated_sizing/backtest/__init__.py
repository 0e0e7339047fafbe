"""From a config to its runs, side by side or as a sweep."""
