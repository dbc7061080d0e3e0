"""Operators that move, select or generate elements rather than compute with them."""
