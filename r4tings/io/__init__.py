"""Reading ratings as people save them, and publishing output whole."""
