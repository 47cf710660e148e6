"""Requests to a sweep from outside: how they travel, what they mean, and carrying them out."""
