"""Memories, and the briefs that hooks make from them."""
