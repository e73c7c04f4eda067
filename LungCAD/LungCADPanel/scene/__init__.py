"""Findings as MRML nodes. RAS and parent transforms exist only here. No Qt."""
