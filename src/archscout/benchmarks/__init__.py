"""Tables of real training results, and repeated runs on them."""
